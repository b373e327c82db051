// Package chart draws a simulation's arrivals, backlog and replicas.
package chart

import (
	"bytes"
	"fmt"
	"image/color"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/backlog-scaler/backlog-scaler/internal/simulate"
)

// The colours stay apart for readers who cannot tell red from green.
var (
	grey   = color.RGBA{0x55, 0x55, 0x55, 0xff}
	blue   = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	orange = color.RGBA{0xe6, 0x9f, 0x00, 0xff}
)

// Plotter returns the function that draws in a file, whose name gives the format.
func Plotter(path string) (func(simulate.Comparison) error, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if format != "png" && format != "svg" {
		return nil, fmt.Errorf("--plot: %q must end in .png or .svg", path)
	}
	return func(c simulate.Comparison) error {
		var image bytes.Buffer
		if err := Write(&image, format, c.Drain, c.Rival()); err != nil {
			return err
		}
		return os.WriteFile(path, image.Bytes(), 0o644)
	}, nil
}

// Write draws drain-time mode beside one threshold, in three panels that share their time.
func Write(w io.Writer, format string, drain, threshold simulate.Run) error {
	canvas, err := draw.NewFormattedCanvas(12*vg.Inch, 8*vg.Inch, format)
	if err != nil {
		return err
	}
	unit, unitName := timeUnit(drain.History[len(drain.History)-1].Second)
	var panels [][]*plot.Plot
	for i, panel := range []struct {
		label string
		value func(simulate.Point) float64
	}{
		{"Arrivals a second", func(p simulate.Point) float64 { return p.Arrivals }},
		{"Backlog (messages)", func(p simulate.Point) float64 { return p.Backlog }},
		{"Replicas", func(p simulate.Point) float64 { return p.Replicas }},
	} {
		p := newPanel(panel.label)
		runs, colours := []simulate.Run{threshold, drain}, []color.Color{orange, blue}
		if i == 0 {
			runs, colours = runs[:1], []color.Color{grey}
		}
		for j, run := range runs {
			points := make(plotter.XYs, len(run.History))
			for k, point := range run.History {
				points[k] = plotter.XY{X: float64(point.Second) / unit, Y: panel.value(point)}
			}
			line, err := plotter.NewLine(points)
			if err != nil {
				return err
			}
			line.Color = colours[j]
			p.Add(line)
			if i > 0 {
				p.Legend.Add(fmt.Sprintf("%s: cost %.2f, mean wait %.1f s", run.Name, run.Cost, run.MeanWaitSeconds), line)
			}
		}
		p.Y.Min, p.Y.Max = 0, 1.3*p.Y.Max // room for the legend
		panels = append(panels, []*plot.Plot{p})
	}
	panels[len(panels)-1][0].X.Label.Text = unitName + " from the start"

	const pad = 4 * vg.Millimeter
	tiles := draw.Tiles{Rows: len(panels), Cols: 1, PadY: pad, PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad}
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	for i, row := range plot.Align(panels, tiles, whole) {
		panels[i][0].Draw(row[0])
	}
	_, err = canvas.WriteTo(w)
	return err
}

func newPanel(label string) *plot.Plot {
	p := plot.New()
	p.Y.Label.Text, p.Legend.Top = label, true
	for _, f := range []*font.Font{&p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font, &p.Legend.TextStyle.Font} {
		f.Variant = "Sans"
	}
	p.Legend.Padding = vg.Millimeter
	p.X.Tick.Marker, p.Y.Tick.Marker = plainTicks{}, plainTicks{}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 0xe8}, color.Gray{Y: 0xe8}
	p.Add(grid)
	return p
}

// plainTicks labels round numbers, without trailing zeros.
type plainTicks struct{}

func (plainTicks) Ticks(least, most float64) []plot.Tick {
	step := math.Pow(10, math.Floor(math.Log10(most-least))-1)
	for _, factor := range []float64{2, 2.5, 2, 2} {
		if (most-least)/step > 7 {
			step *= factor
		}
	}
	var ticks []plot.Tick
	for i := math.Ceil(least / step); i*step <= most; i++ {
		ticks = append(ticks, plot.Tick{Value: i * step, Label: fmt.Sprintf("%.9g", i*step)})
	}
	return ticks
}

func timeUnit(length int) (seconds float64, name string) {
	switch {
	case length > 4*86400:
		return 86400, "Days"
	case length > 4*3600:
		return 3600, "Hours"
	}
	return 60, "Minutes"
}
