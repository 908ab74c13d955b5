package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A progress reports the loss of each step, in a CSV file and on a bar that
// only a terminal shows.
type progress struct {
	bar *progressbar.ProgressBar
	csv *os.File
}

func newProgress(steps int, csvPath string) (*progress, error) {
	csv, err := os.Create(cmp.Or(csvPath, os.DevNull))
	if err != nil {
		return nil, err
	}
	return &progress{csv: csv, bar: progressbar.NewOptions(steps,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowCount(),
		progressbar.OptionFullWidth(),
		progressbar.OptionClearOnFinish(),
	)}, nil
}

// record reports a step. They count from 1.
func (p *progress) record(step int, loss float64) error {
	line := fmt.Sprintf("%d,%.4f\n", step, loss)
	if step == 1 {
		line = "step,loss\n" + line
	}
	if _, err := p.csv.WriteString(line); err != nil {
		return err
	}
	p.bar.Describe(fmt.Sprintf("training loss %.2f", loss))
	return p.bar.Add(1)
}

func (p *progress) close() error { return p.csv.Close() }
