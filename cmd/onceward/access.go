package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/api/access"
	"github.com/onceward/onceward/cmd/onceward/internal/display"
)

func newAccess() *cobra.Command {
	return newGroup("access", "Make and revoke access tokens", `Make and revoke access tokens.

These commands edit an access file, which lists each token's permissions but not the token itself.
Copy the file to every node, and give it to serve as --access-file. A running node notices a change
within a second.`,
		newAccessAdd(), newAccessList(), newAccessRemove())
}

// onAccessFile adds --access-file to cmd, and makes cmd call run with that path.
func onAccessFile(cmd *cobra.Command, run func(path string, args []string) error) *cobra.Command {
	var path string
	cmd.Flags().StringVar(&path, "access-file", "access.json", "the access `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := notEmpty(cmd.Flags(), "access-file"); err != nil {
			return err
		}
		return failed(run(path, args))
	}
	return cmd
}

func newAccessAdd() *cobra.Command {
	var grant access.Grant
	var role string
	cmd := &cobra.Command{
		Use:   "add NAME --role ROLE (--namespaces A,B | --all-namespaces)",
		Short: "Make a token, and print it",
		Long: `Make a token, and print it. Save it, because it is not stored anywhere.

Roles:
  read   lookup, list, status and metrics
  write  also the operations that change a record, except reopen
  admin  also reopen, resume, backups and changes of members, in all namespaces`,
		Example: `  onceward access add payments --role write --namespaces payments > payments.token
  onceward access add operator --role admin > operator.token`,
		Args: oneArgument("the token's NAME"),
	}
	cmd.Flags().StringVar(&role, "role", "", "the token's `ROLE`: read, write or admin")
	cmd.Flags().StringArrayVar(&grant.Namespaces, "namespaces", nil, "limit the token to the namespaces `A,B`")
	cmd.Flags().BoolVar(&grant.AllNamespaces, "all-namespaces", false, "let the token use every namespace")
	_ = cmd.MarkFlagRequired("role")
	completeWith(cmd, "role", "read", "write", "admin")
	return onAccessFile(cmd, func(path string, args []string) error {
		grant.Name, grant.Namespaces = args[0], splitList(grant.Namespaces)
		grant.Role = access.Role(strings.ToLower(strings.TrimSpace(role)))
		grant.AllNamespaces = grant.AllNamespaces || grant.Role == access.Admin && !cmd.Flags().Changed("namespaces")
		token, err := access.Add(path, grant)
		if err == nil {
			display.KeepPrivate(cmd.OutOrStdout())
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
		}
		return err
	})
}

func newAccessList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the tokens' names and permissions", Args: cobra.NoArgs}
	return onAccessFile(cmd, func(path string, _ []string) error {
		file, err := access.Open(path, nil)
		if err != nil {
			return err
		}
		t := display.NewTable(cmd.OutOrStdout())
		t.Row("NAME", "ROLE", "NAMESPACES")
		for _, grant := range file.Grants() {
			t.Row(grant.Name, string(grant.Role), cmp.Or(strings.Join(grant.Namespaces, ", "), "(all)"))
		}
		return t.Flush()
	})
}

func newAccessRemove() *cobra.Command {
	cmd := &cobra.Command{Use: "remove NAME", Short: "Revoke a token", Args: oneArgument("the token's NAME")}
	return onAccessFile(cmd, func(path string, args []string) error { return access.Remove(path, args[0]) })
}
