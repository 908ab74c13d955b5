// Speed draws the comparison with the peers, from the table that
// docs/performance.md holds.
//
//	go run -C internal/figures ./speed
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/gorgonia-rope/rope/internal/figures/style"
)

var pairings = []string{"adjacent", "halves"}

func main() {
	if err := draw("../../docs/performance.md", "../../docs/img/speed.png"); err != nil {
		log.Fatal(err)
	}
}

func draw(page, path string) error {
	cases, speedups, err := readTable(page)
	if err != nil {
		return err
	}
	p := style.New("RoPE on float32 slices, [B,S,H,D]", "times as fast as the best of PyTorch, ONNX Runtime, JAX and ggml", "")
	const thickness = 10
	for i, pairing := range pairings {
		bars, err := plotter.NewBarChart(speedups[pairing], thickness)
		if err != nil {
			return err
		}
		bars.Horizontal, bars.Color, bars.LineStyle.Width = true, style.Colors[i], 0
		bars.Offset = thickness * vg.Length(0.5-float64(i))
		p.Add(bars)
		p.Legend.Add(pairing, bars)
	}
	even, err := style.AddLine(p, "best peer", plotter.XYs{{X: 1, Y: -0.5}, {X: 1, Y: float64(len(cases)) - 0.5}}, style.Muted)
	if err != nil {
		return err
	}
	even.Width, even.Dashes = 1, []vg.Length{4, 3}
	p.NominalY(cases...)
	var ticks plot.ConstantTicks
	for n := range int(p.X.Max) + 2 {
		ticks = append(ticks, plot.Tick{Value: float64(n), Label: strconv.Itoa(n)})
	}
	p.X.Max, p.X.Tick.Marker = ticks[len(ticks)-1].Value, ticks
	return style.Save(path, 7.5*vg.Inch, 4*vg.Inch, []*plot.Plot{p})
}

// readTable returns the cases from last to first, which is how a chart stacks them.
func readTable(page string) (cases []string, speedups map[string]plotter.Values, err error) {
	text, err := os.ReadFile(page)
	if err != nil {
		return nil, nil, err
	}
	speedups = map[string]plotter.Values{}
	for _, line := range slices.Backward(strings.Split(string(text), "\n")) {
		cells := strings.Split(strings.Trim(line, "| "), " | ")
		if len(cells) < 4 || !slices.Contains(pairings, cells[2]) {
			continue
		}
		speedup, err := strconv.ParseFloat(strings.TrimSuffix(cells[len(cells)-1], "x"), 64)
		if err != nil {
			return nil, nil, err
		}
		speedups[cells[2]] = append(speedups[cells[2]], speedup)
		if cells[2] == pairings[0] {
			cases = append(cases, fmt.Sprintf("[%s] %s", cells[0], cells[1]))
		}
	}
	if len(cases) == 0 {
		return nil, nil, errors.New("the page has no table of speed-ups")
	}
	return cases, speedups, nil
}
