package main

import (
	"flag"
	"fmt"
	"os"
)

// maxBatch and maxSample keep memory bounded, and positions exact in float32.
const maxBatch, maxSample = 256, 1_000_000

type settings struct {
	steps, batch, sample int
	seed                 int64
	text, csv            string
	rope                 bool
}

func parseFlags(args []string) (settings, error) {
	var s settings
	flags := flag.NewFlagSet("train", flag.ExitOnError)
	flags.IntVar(&s.steps, "steps", 300, "training steps")
	flags.IntVar(&s.batch, "batch", 16, "sequences in each step")
	flags.IntVar(&s.sample, "sample", 400, "characters to generate after training")
	flags.Int64Var(&s.seed, "seed", 1, "seed of the weights, the batches and the sample")
	flags.StringVar(&s.text, "text", "", "UTF-8 `file` to learn from (default: Newton's Opticks, which comes with Go)")
	flags.StringVar(&s.csv, "csv", "", "write the training loss of each step to this `file`")
	flags.BoolVar(&s.rope, "rope", true, "rotate queries and keys; -rope=false trains without positions")

	switch err := flags.Parse(args); {
	case err != nil:
		return s, err
	case flags.NArg() > 0:
		return s, fmt.Errorf("argument %q is not a flag, name a text with -text FILE", flags.Arg(0))
	case s.steps < 1:
		return s, fmt.Errorf("-steps is %d, must be at least 1", s.steps)
	case s.batch < 1 || s.batch > maxBatch:
		return s, fmt.Errorf("-batch is %d, must be from 1 to %d", s.batch, maxBatch)
	case s.sample < 0 || s.sample > maxSample:
		return s, fmt.Errorf("-sample is %d, must be from 0 to %d", s.sample, maxSample)
	case sameFile(s.csv, s.text):
		return s, fmt.Errorf("-csv is %s, must not be the text, which it would overwrite", s.csv)
	}
	return s, nil
}

func sameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}
