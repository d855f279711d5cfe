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

// ProgressInterval is how often long work says how far it is, where there is no bar.
const ProgressInterval = 5 * time.Second

func IsTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// NewBar returns a bar for so many bytes, or for an unknown number if that is zero.
func NewBar(w io.Writer, doing string, size int64, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(cmp.Or(size, -1), append(more,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(doing), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionSetWidth(30), progressbar.OptionThrottle(80*time.Millisecond), progressbar.OptionClearOnFinish())...)
}

// progress counts the bytes that are written to it: with a bar on a terminal, and
// elsewhere with a line now and then.
type Progress struct {
	w          io.Writer
	doing      string
	done, size int64
	bar        *progressbar.ProgressBar
	told       time.Time
}

func NewProgress(w io.Writer, doing string, size int64) *Progress {
	p := &Progress{w: w, doing: doing, size: size, told: time.Now()}
	if IsTerminal(w) {
		p.bar = NewBar(w, doing, size, progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true))
	}
	return p
}

func (p *Progress) Write(b []byte) (int, error) {
	switch p.done += int64(len(b)); {
	case p.bar != nil:
		_ = p.bar.Set64(p.done)
	case time.Since(p.told) >= ProgressInterval:
		p.told = time.Now()
		of := UnlessZero(p.size, func(size int64) string { return " of " + humanize.IBytes(uint64(size)) })
		fmt.Fprintf(p.w, "%s: %s%s\n", p.doing, humanize.IBytes(uint64(p.done)), of)
	}
	return len(b), nil
}

func (p *Progress) End() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
