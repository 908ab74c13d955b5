// Loss trains the example model with and without RoPE, and draws both losses.
//
//	go run -C internal/figures ./loss
package main

import (
	"encoding/csv"
	"flag"
	"fmt"
	"image/color"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/gorgonia-rope/rope/internal/figures/style"
)

func main() {
	path := flag.String("o", "../../docs/img/loss.png", "the PNG `file` to write")
	flag.Parse()
	if err := draw(*path); err != nil {
		log.Fatal(err)
	}
}

func draw(path string) error {
	p := style.New("A character model learning Newton's Opticks", "step", "training loss (nats per character)")
	p.Legend.Top, p.Legend.XOffs, p.Legend.YOffs = true, -16, -10
	for _, run := range []struct {
		name, flag string
		color      color.Color
	}{
		{"without RoPE", "-rope=false", style.Colors[1]},
		{"with RoPE", "-rope=true", style.Colors[0]},
	} {
		losses, err := train(run.flag)
		if err != nil {
			return err
		}
		line, err := style.AddLine(p, run.name, losses, run.color)
		if err != nil {
			return err
		}
		line.Width = 1.2
	}

	label(&p.X, 0, int(p.X.Max), 50)
	label(&p.Y, 1, 5, 1)
	return style.Save(path, 7*vg.Inch, 4*vg.Inch, []*plot.Plot{p})
}

// label gives an axis its range, and a tick at each step.
func label(axis *plot.Axis, from, to, step int) {
	var ticks plot.ConstantTicks
	for at := from; at <= to; at += step {
		ticks = append(ticks, plot.Tick{Value: float64(at), Label: strconv.Itoa(at)})
	}
	axis.Min, axis.Max, axis.Tick.Marker = float64(from), float64(to), ticks
}

// train runs the example with one more flag, and returns each step's loss.
func train(flag string) (plotter.XYs, error) {
	dir, err := os.MkdirTemp("", "loss")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "loss.csv")

	example := exec.Command("go", "run", "-C", "../..", "./examples/train", "-csv", path, flag)
	example.Stdout, example.Stderr = os.Stdout, os.Stderr
	if err := example.Run(); err != nil {
		return nil, fmt.Errorf("%v: %w", example, err)
	}
	return readLosses(path)
}

func readLosses(path string) (plotter.XYs, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	records, err := csv.NewReader(f).ReadAll()
	if err != nil {
		return nil, err
	}
	points := make(plotter.XYs, len(records)-1) // the first is the header
	for i, record := range records[1:] {
		if _, err := fmt.Sscan(record[0]+" "+record[1], &points[i].X, &points[i].Y); err != nil {
			return nil, err
		}
	}
	return points, nil
}
