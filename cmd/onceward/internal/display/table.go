package display

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// Table prints aligned columns. Nothing is sure to be written until Flush.
type Table struct {
	*tabwriter.Writer
	// tabwriter writes each cell separately. Without this buffer, a reader such as head could exit
	// between two cells, and the next write would raise SIGPIPE.
	out *bufio.Writer
}

// NewTable returns a table that writes to w.
func NewTable(w io.Writer) Table {
	out := bufio.NewWriterSize(w, 64<<10)
	return Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out}
}

// Flush writes the table out, and returns the first error of any write.
func (t Table) Flush() error { return cmp.Or(t.Writer.Flush(), t.out.Flush()) }

// Row adds a row, and makes each cell [Printable].
func (t Table) Row(cells ...string) {
	for i, cell := range cells {
		cells[i] = Printable(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t"))
}
