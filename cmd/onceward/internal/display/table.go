package display

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// table prints aligned columns of users' text.
type Table struct {
	*tabwriter.Writer
	out *bufio.Writer // so that a reader such as head cannot leave between two cells
}

func NewTable(w io.Writer) Table {
	out := bufio.NewWriterSize(w, 64<<10)
	return Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
}

func (t Table) Flush() error { return cmp.Or(t.Writer.Flush(), t.out.Flush()) }

func (t Table) Row(cells ...string) {
	for i, cell := range cells {
		cells[i] = Printable(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}
