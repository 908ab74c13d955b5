package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
)

// These limits, with maxMemory and maxText, refuse a run that could not finish.
const maxBatch, maxSample, maxLayers, maxSize = 256, 1_000_000, 128, 1 << 16

type settings struct {
	architecture
	steps, batch, sample          int
	seed                          int64
	bfloat16                      bool
	text, csv, save, load, prompt string
	given                         map[string]bool // the flags on the command line
}

func parseFlags(args []string) (settings, error) {
	s := settings{given: map[string]bool{}}
	flags := flag.NewFlagSet("train", flag.ExitOnError)
	flags.IntVar(&s.steps, "steps", 300, "training steps; with -load, how many more")
	flags.IntVar(&s.batch, "batch", 16, "sequences in each step, at most 256")
	flags.IntVar(&s.sample, "sample", 400, "characters to generate after training")
	flags.Int64Var(&s.seed, "seed", 1, "seed of the weights, the batches and the sample")
	flags.StringVar(&s.text, "text", "", "UTF-8 `file` of up to 512 MiB to learn from (default: Newton's Opticks, which comes with Go)")
	flags.StringVar(&s.csv, "csv", "", "write the training loss of each step to this `file`; with -load, append")
	flags.StringVar(&s.save, "save", "", "save to this new `folder`, or to that of -load, also on Ctrl-C; transformers opens it as a Llama")
	flags.StringVar(&s.load, "load", "", "resume from this `folder`, by default with its -text, -batch, -seed and -bfloat16")
	flags.StringVar(&s.prompt, "prompt", "", "the `text` to continue; with -load and -steps 0, do nothing else")
	flags.BoolVar(&s.bfloat16, "bfloat16", false, "train with matrix products in bfloat16, if the CPU has them")

	flags.BoolVar(&s.rope, "rope", true, "rotate queries and keys; -rope=false trains without positions")
	flags.IntVar(&s.layers, "layers", 2, "transformer layers")
	flags.IntVar(&s.heads, "heads", 4, "attention heads")
	flags.IntVar(&s.keyHeads, "kv-heads", 0, "heads of keys and values, which must divide -heads (default: -heads)")
	flags.IntVar(&s.headDim, "head-dim", 32, "channels of a head; the model's width is -heads times this")
	flags.IntVar(&s.hidden, "hidden", 384, "width inside the MLP")
	flags.IntVar(&s.seqLen, "seq", 128, "characters that the model sees at once")

	if err := flags.Parse(args); err != nil {
		return s, err
	}
	flags.Visit(func(f *flag.Flag) { s.given[f.Name] = true })
	if !s.given["kv-heads"] {
		s.keyHeads = s.heads
	}

	switch {
	case flags.NArg() > 0:
		return s, strayArgument(flags, args)
	case s.given["save"] && s.save == "", s.given["load"] && s.load == "":
		return s, errors.New("-save or -load is empty, must name a folder")
	case isInModel(s.csv, s.load) || isInModel(s.csv, s.save):
		return s, fmt.Errorf("-csv is %s, must not be a file of the model", s.csv)
	case s.steps < 0 || s.steps == 0 && s.load == "":
		return s, fmt.Errorf("-steps is %d, must be at least 1, or 0 with -load", s.steps)
	case s.steps == 0 && s.save != "":
		return s, errors.New("-steps is 0, so there is nothing new for -save")
	case s.sample < 0 || s.sample > maxSample:
		return s, fmt.Errorf("-sample is %d, must be from 0 to %d", s.sample, maxSample)
	case s.load != "":
		return s, nil // the folder has the sizes
	}
	return s, s.check(0, s.batch)
}

// strayArgument explains the first argument that is not a flag.
func strayArgument(flags *flag.FlagSet, args []string) error {
	stray := flags.Arg(0)
	if at := len(args) - flags.NArg(); at > 0 {
		for _, name := range []string{"rope", "bfloat16"} {
			if _, err := strconv.ParseBool(stray); err == nil && (args[at-1] == "-"+name || args[at-1] == "--"+name) {
				return fmt.Errorf("-%s takes its value after an equals sign: write -%[1]s=%s", name, stray)
			}
		}
	}
	if flags.Lookup("prompt").Value.String() != "" {
		return fmt.Errorf("argument %q is not a flag, put a -prompt of several words in quotes", stray)
	}
	return fmt.Errorf("argument %q is not a flag, name a text with -text FILE", stray)
}

// byFlag returns the sizes by the names of their flags.
func (a architecture) byFlag() map[string]int {
	return map[string]int{
		"layers": a.layers, "heads": a.heads, "kv-heads": a.keyHeads, "head-dim": a.headDim, "hidden": a.hidden, "seq": a.seqLen,
	}
}

// check refuses sizes that are invalid, or too large to train.
func (a architecture) check(vocab, batch int) error {
	sizes := a.byFlag()
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if n := sizes[name]; n < 1 || n > maxSize {
			return fmt.Errorf("-%s is %d, must be from 1 to %d", name, n, maxSize)
		}
	}
	switch need := a.memory(vocab, batch); {
	case batch < 1 || batch > maxBatch:
		return fmt.Errorf("-batch is %d, must be from 1 to %d", batch, maxBatch)
	case a.layers > maxLayers:
		return fmt.Errorf("-layers is %d, must be from 1 to %d", a.layers, maxLayers)
	case a.heads%a.keyHeads != 0:
		return fmt.Errorf("-kv-heads is %d, must divide -heads, which is %d", a.keyHeads, a.heads)
	case a.headDim%2 != 0:
		return fmt.Errorf("-head-dim is %d, must be even", a.headDim)
	case need > maxMemory:
		return fmt.Errorf("training needs about %.1f GiB, must need at most %d: lower -batch, -seq or the model's sizes", need/(1<<30), maxMemory>>30)
	}
	return nil
}

const maxMemory = 3 << 30

// memory estimates the bytes that training needs.
func (a architecture) memory(vocab, batch int) float64 {
	layers, hidden := float64(a.layers), float64(a.hidden)
	width, keyWidth := float64(a.heads)*float64(a.headDim), float64(a.keyHeads)*float64(a.headDim)
	weights := width * (2*float64(vocab) + layers*(2*width+2*keyWidth+3*hidden))
	// Each weight takes 7 floats: itself, its gradient, two averages, and during -load
	// a copy of all but the gradient. The backward pass needs about one more layer.
	perToken := (layers + 1) * (6*width + 2*keyWidth + 3*hidden)
	return 4 * (7*weights + float64(batch)*float64(a.seqLen)*perToken)
}

func sameFile(a, b string) bool {
	x, errA := os.Stat(a)
	y, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(x, y)
}
