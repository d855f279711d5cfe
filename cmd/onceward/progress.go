package main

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

// progressInterval is how often long work says how far it is, where there is no bar.
const progressInterval = 5 * time.Second

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// newBar returns a bar for so many bytes, or for an unknown number if that is zero.
func newBar(w io.Writer, doing string, size int64, more ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(cmp.Or(size, -1), append(more,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(doing), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionSetWidth(30), progressbar.OptionThrottle(80*time.Millisecond), progressbar.OptionClearOnFinish())...)
}

// progress counts the bytes that are written to it: with a bar on a terminal, and
// elsewhere with a line now and then.
type progress struct {
	w          io.Writer
	doing      string
	done, size int64
	bar        *progressbar.ProgressBar
	told       time.Time
}

func newProgress(w io.Writer, doing string, size int64) *progress {
	p := &progress{w: w, doing: doing, size: size, told: time.Now()}
	if isTerminal(w) {
		p.bar = newBar(w, doing, size, progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true))
	}
	return p
}

func (p *progress) Write(b []byte) (int, error) {
	switch p.done += int64(len(b)); {
	case p.bar != nil:
		_ = p.bar.Set64(p.done)
	case time.Since(p.told) >= progressInterval:
		p.told = time.Now()
		of := unlessZero(p.size, func(size int64) string { return " of " + humanize.IBytes(uint64(size)) })
		fmt.Fprintf(p.w, "%s: %s%s\n", p.doing, humanize.IBytes(uint64(p.done)), of)
	}
	return len(b), nil
}

func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
