package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"

	"github.com/onceward/onceward/jepsen-lite/internal/history"
)

//go:embed report.html.tmpl
var pageText string

var page = template.Must(template.New("report").Funcs(template.FuncMap{
	"count": count,
	"color": func(kind history.FaultKind) string {
		c := faultColors[kind]
		return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)
	},
	"wait": func(seconds *float64) string {
		if seconds == nil {
			return "never"
		}
		return fmt.Sprintf("%.2f s", *seconds)
	},
}).Parse(pageText))

// html returns the report as a single page, with the plots embedded in it.
func (r *Report) html() ([]byte, error) {
	svg, err := r.svg()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = page.Execute(&text, struct {
		*Report
		Plots template.URL
	}{r, template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(svg))})
	return text.Bytes(), err
}
