package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/onceward/onceward/api"
	"github.com/onceward/onceward/internal/base/textfile"
	"github.com/onceward/onceward/internal/proto/fault"
	"github.com/onceward/onceward/internal/proto/httpapi"
)

// readResult returns the value of --result, or the contents of --result-file. With asText, it
// decodes UTF-16 and drops a byte order mark. Otherwise a file gives its exact bytes.
func readResult(flags *pflag.FlagSet, from io.Reader, asText bool) ([]byte, error) {
	if !flags.Changed("result-file") {
		text, _ := flags.GetString("result")
		if compact, isJSON := httpapi.Compact([]byte(text)); isJSON {
			return compact, nil // The HTTP API also stores JSON without its whitespace.
		}
		if asText {
			return textfile.Decode([]byte(text)), nil // "$(cat FILE)" keeps a byte order mark.
		}
		return []byte(text), nil
	}
	if path, _ := flags.GetString("result-file"); path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("--result-file: %w", err)
		}
		defer f.Close()
		from = f
	}
	if asText {
		from = textfile.NewReader(from)
	}
	result, err := io.ReadAll(io.LimitReader(from, api.MaxResultBytes+1))
	if err != nil {
		return nil, fmt.Errorf("--result-file: %w", err)
	}
	if len(result) > api.MaxResultBytes {
		return nil, fault.New(api.TooLarge, "result: over the limit of %d bytes", api.MaxResultBytes)
	}
	return result, nil
}
