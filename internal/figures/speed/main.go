// Speed draws the comparison with the peers, from the tables of the bench's job
// rotation that docs/performance.md holds.
//
//	go run -C internal/figures ./speed
package main

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/gorgonia-rope/rope/internal/figures/style"
)

var pairings = [2]string{"Adjacent", "Halves"}

func main() {
	if err := draw("../../docs/performance.md", "../../docs/img/speed.png"); err != nil {
		log.Fatal(err)
	}
}

func draw(page, path string) error {
	cases, speedups, err := readTables(page)
	if err != nil {
		return err
	}
	p := style.New("RoPE on [B,S,H,D]", "times as fast as the best peer", "")
	const thickness = 8
	for i, pairing := range pairings {
		bars, err := plotter.NewBarChart(speedups[i], thickness)
		if err != nil {
			return err
		}
		bars.Horizontal, bars.Color, bars.LineStyle.Width = true, style.Colors[i], 0
		bars.Offset = thickness * vg.Length(0.5-float64(i))
		p.Add(bars)
		p.Legend.Add(pairing, bars)
	}
	even, err := style.AddLine(p, "best peer", plotter.XYs{{X: 0, Y: -0.5}, {X: 0, Y: float64(len(cases)) - 0.5}}, style.Muted)
	if err != nil {
		return err
	}
	even.Width, even.Dashes = 1, []vg.Length{4, 3}
	p.NominalY(cases...)
	var ticks plot.ConstantTicks
	for n := range int(p.X.Max) + 2 {
		ticks = append(ticks, plot.Tick{Value: float64(n), Label: fmt.Sprint(1<<n, "x")})
	}
	p.X.Max, p.X.Tick.Marker = ticks[len(ticks)-1].Value, ticks
	return style.Save(path, 7.5*vg.Inch, 5.5*vg.Inch, []*plot.Plot{p})
}

// caseRow matches a row's shape, the type that only slices have, and the speed-up
// in each pairing.
var caseRow = regexp.MustCompile(`(?m)^\| ([\d,]+) \| (b?float\d+)?.*\| ([\d.]+)x / ([\d.]+)x \|$`)

// readTables returns the cases from last to first, which is how a chart stacks
// them, and the base-2 logarithms of their speed-ups.
func readTables(page string) (cases []string, speedups [len(pairings)]plotter.Values, err error) {
	text, err := os.ReadFile(page)
	if err != nil {
		return nil, speedups, err
	}
	for _, cells := range slices.Backward(caseRow.FindAllStringSubmatch(string(text), -1)) {
		use := "Apply, both passes"
		if dtype := cells[2]; dtype != "" {
			use = dtype + " slices"
		}
		cases = append(cases, fmt.Sprintf("%s [%s]", use, cells[1]))
		for i := range pairings {
			speedup, err := strconv.ParseFloat(cells[3+i], 64)
			if err != nil {
				return nil, speedups, err
			}
			speedups[i] = append(speedups[i], math.Log2(speedup))
		}
	}
	if len(cases) == 0 {
		return nil, speedups, errors.New("the page has no table of speed-ups")
	}
	return cases, speedups, nil
}
