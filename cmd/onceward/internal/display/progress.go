package display

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// ProgressInterval is the time between lines of progress when there is no terminal for a bar.
const ProgressInterval = 5 * time.Second

// IsTerminal reports whether stream is a file that is a terminal.
func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// NewBar returns a progress bar that is full at size. A size of zero means that the total is
// unknown. The bar draws nothing unless w is a terminal.
func NewBar(w io.Writer, doing string, size int64, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(cmp.Or(size, -1), append(more,
		progressbar.OptionSetWriter(w), progressbar.OptionSetVisibility(IsTerminal(w)), progressbar.OptionSetDescription(doing),
		progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetWidth(30), progressbar.OptionThrottle(80*time.Millisecond),
		progressbar.OptionClearOnFinish())...)
}

// Progress counts the bytes that are written to it. It shows a bar on a terminal, and otherwise
// prints a line at every [ProgressInterval].
type Progress struct {
	w           io.Writer
	doing       string
	done, size  int64
	bar         *progressbar.ProgressBar
	lastPrinted time.Time
}

// NewProgress returns a Progress that reports to w. The size is zero if it is unknown.
func NewProgress(w io.Writer, doing string, size int64) *Progress {
	bar := NewBar(w, doing, size, progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true))
	return &Progress{w: w, doing: doing, size: size, bar: bar, lastPrinted: time.Now()}
}

func (p *Progress) Write(b []byte) (int, error) {
	p.done += int64(len(b))
	_ = p.bar.Set64(p.done)
	if time.Since(p.lastPrinted) >= ProgressInterval && !IsTerminal(p.w) {
		p.lastPrinted = time.Now()
		of := UnlessZero(p.size, func(size int64) string { return " of " + humanize.IBytes(uint64(size)) })
		fmt.Fprintf(p.w, "%s: %s%s\n", p.doing, humanize.IBytes(uint64(p.done)), of)
	}
	return len(b), nil
}

// End clears the bar.
func (p *Progress) End() { _ = p.bar.Clear() }
