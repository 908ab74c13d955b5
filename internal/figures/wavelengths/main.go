// Wavelengths draws the wavelength of each pair under each scaling.
//
//	go run -C internal/figures ./wavelengths
package main

import (
	"flag"
	"image/color"
	"log"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/internal/figures/style"
)

// A head like Llama 2's, with its context made eight times longer.
const (
	headDim  = 128
	pairs    = headDim / 2
	original = 4096
	factor   = 8
)

// A curve is a scaling at a sequence length.
type curve struct {
	name    string
	scaling rope.Scaling
	length  float64
}

type panel struct {
	title  string
	curves []curve
}

func panels() [][]panel {
	// A model's own lists are found by a search. These only show the switch.
	short, long := make([]float64, pairs), make([]float64, pairs)
	for i := range pairs {
		share := float64(i) / (pairs - 1)
		short[i], long[i] = 1+share, 1+(2*factor-1)*share*share
	}
	longRoPE := rope.LongRoPE{Short: short, Long: long, OriginalLength: original, Factor: factor}
	dynamic := rope.DynamicNTK{Factor: factor, MaxLength: original}
	llama3 := rope.Llama3{Factor: factor, LowFreqFactor: 1, HighFreqFactor: 4, OriginalLength: original}

	return [][]panel{{
		{"Linear", []curve{{"factor 8", rope.Linear{Factor: factor}, 1}}},
		{"DynamicNTK", []curve{{"length 8192", dynamic, 2 * original}, {"length 32768", dynamic, factor * original}}},
		{"YaRN", []curve{{"factor 8", rope.YaRN{Factor: factor, OriginalLength: original}, 1}}},
	}, {
		{"Llama3", []curve{{"factor 8", llama3, 1}}},
		{"LongRoPE", []curve{{"length 4096", longRoPE, original}, {"length 4097", longRoPE, original + 1}}},
		{"Proportional", []curve{{"fraction 0.25: 16 pairs turn", rope.Proportional{Fraction: 0.25}, 1}}},
	}}
}

func main() {
	path := flag.String("o", "../../docs/img/wavelengths.png", "the PNG `file` to write")
	flag.Parse()

	var rows [][]*plot.Plot
	for _, row := range panels() {
		var plots []*plot.Plot
		for _, panel := range row {
			p, err := panel.plot()
			if err != nil {
				log.Fatal(err)
			}
			plots = append(plots, p)
		}
		plots[0].Y.Label.Text = "wavelength (positions)"
		rows = append(rows, plots)
	}
	if err := style.Save(*path, 10*vg.Inch, 6*vg.Inch, rows...); err != nil {
		log.Fatal(err)
	}
}

func (panel panel) plot() (*plot.Plot, error) {
	p := style.New(panel.title, "pair", "")
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, 6

	context, err := style.AddLine(p, "", plotter.XYs{point(0, original), point(pairs, original)}, style.Muted)
	if err != nil {
		return nil, err
	}
	context.Width, context.Dashes = 0.8, []vg.Length{3, 3}
	if err := addWavelengths(p, "unscaled", style.Muted); err != nil {
		return nil, err
	}
	for i, c := range panel.curves {
		if err := addWavelengths(p, c.name, style.Colors[i], rope.WithScaling(c.scaling), rope.WithLength(c.length)); err != nil {
			return nil, err
		}
	}

	var xTicks, yTicks plot.ConstantTicks
	for pair := 0; pair <= pairs; pair += 16 {
		xTicks = append(xTicks, plot.Tick{Value: float64(pair), Label: strconv.Itoa(pair)})
	}
	for i, label := range []string{"10", "100", "1k", "10k", "100k", "1M"} {
		yTicks = append(yTicks, plot.Tick{Value: float64(i + 1), Label: label})
	}
	p.X.Tick.Marker, p.Y.Tick.Marker = xTicks, yTicks
	p.Y.Min, p.Y.Max = 0.6, 6.6
	return p, nil
}

// point takes the logarithm itself, because plot.LogScale leaves a wide gap
// above an axis that has a label.
func point(pair int, wavelength float64) plotter.XY {
	return plotter.XY{X: float64(pair), Y: math.Log10(wavelength)}
}

// addWavelengths adds a line through the pairs that turn at all.
func addWavelengths(p *plot.Plot, name string, c color.Color, opts ...rope.Option) error {
	d, err := rope.Describe(headDim, opts...)
	if err != nil {
		return err
	}
	var points plotter.XYs
	for i, f := range d.Frequencies {
		if f != 0 {
			points = append(points, point(i, 2*math.Pi/f))
		}
	}
	_, err = style.AddLine(p, name, points, c)
	return err
}
