package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A progress reports the loss of each step, in a CSV file and, if the standard
// error is a terminal, on a bar.
type progress struct {
	bar *progressbar.ProgressBar
	csv *os.File
}

// newProgress empties the CSV file, or appends to it if the run is resumed.
func newProgress(steps int, csvPath string, resumed bool) (*progress, error) {
	mode := os.O_TRUNC
	if resumed {
		mode = os.O_APPEND
	}
	csv, err := os.OpenFile(cmp.Or(csvPath, os.DevNull), os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return nil, err
	}
	if info, err := csv.Stat(); err != nil || info.Size() == 0 {
		if _, err := csv.WriteString("step,loss\n"); err != nil {
			return nil, errors.Join(err, csv.Close())
		}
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

// record reports a step. Steps count from 1.
func (p *progress) record(step int, loss float64) error {
	if _, err := fmt.Fprintf(p.csv, "%d,%.4f\n", step, loss); err != nil {
		return err
	}
	p.bar.Describe(fmt.Sprintf("training loss %.2f", loss))
	return p.bar.Add(1)
}
