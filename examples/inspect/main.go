// Inspect prints the attention layers that a Hugging Face config.json describes, with
// equal layers grouped, and then the RoPE settings and frequencies of each layer type.
//
//	go run ./examples/inspect [-layer TYPE] [-length N] [-pairing halves|adjacent] config.json
//	go run ./examples/inspect -types
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

type settings struct {
	layerType string // "" for all of them
	length    int    // the sequence length, for a scaling that depends on it
	pairing   string // "" for the model's own
	types     bool   // list the known model types instead of reading a file
}

func main() {
	var s settings
	flag.StringVar(&s.layerType, "layer", "", "print only this layer `type`, such as sliding_attention")
	flag.IntVar(&s.length, "length", 1, "the sequence length, for a scaling that depends on it")
	flag.StringVar(&s.pairing, "pairing", "", "halves or adjacent, for a model type that is not known")
	flag.BoolVar(&s.types, "types", false, "list the known model types instead of reading a file")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: inspect [flags] config.json")
		flag.PrintDefaults()
	}
	flag.Parse()
	if s.types && flag.NArg() != 0 || !s.types && flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	if err := s.run(os.Stdout, flag.Arg(0)); err != nil {
		fmt.Fprintln(os.Stderr, "inspect:", err)
		os.Exit(1)
	}
}

// run prints through a bufio.Writer. That remembers the first write error and returns it from
// Flush, so the functions below need not check each write.
func (s settings) run(w io.Writer, path string) error {
	out := bufio.NewWriter(w)
	if s.types {
		fmt.Fprintln(out, strings.Join(hfconfig.ModelTypes(), "\n"))
	} else if err := s.inspect(out, path); err != nil {
		return err
	}
	return out.Flush()
}

func (s settings) inspect(w io.Writer, path string) error {
	if s.length < 1 {
		return fmt.Errorf("-length is %d, must be positive", s.length)
	}
	config, err := read(path)
	if err != nil {
		return err
	}
	if s.layerType != "" || s.pairing != "" {
		return s.printRotations(w, config)
	}

	// For some models only Layers succeeds, and for others only Parse. Print what there is.
	layers, err := hfconfig.Layers(config)
	if err != nil {
		printField(w, "layers", err)
		return s.printRotations(w, config)
	}
	if err := printLayers(w, layers); err != nil {
		return err
	}
	fmt.Fprintln(w)
	if err := s.printRotations(w, config); err != nil {
		printField(w, "rotation", err)
	}
	return nil
}

// printRotations prints the model's rotation, or that of each layer type if they differ.
func (s settings) printRotations(w io.Writer, config []byte) error {
	r, err := s.parse(config, s.layerType)
	if err == nil {
		return s.printRotation(w, r)
	}
	var differ *hfconfig.LayerTypeError
	if s.layerType != "" || !errors.As(err, &differ) {
		return err
	}
	for i, layerType := range differ.Choices {
		if i > 0 {
			fmt.Fprintln(w)
		}
		printField(w, "layer type", layerType)
		switch r, err = s.parse(config, layerType); {
		case errors.Is(err, hfconfig.ErrNoRotation):
			printField(w, "rotation", "none")
		case err != nil:
			return err
		default:
			if err := s.printRotation(w, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// read reads a file, but stops just past hfconfig's limit, in case it was given the weights by mistake.
func read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, hfconfig.MaxFileSize+1))
}

// parse calls hfconfig.Parse, or ParseWithPairing if -pairing was given.
func (s settings) parse(config []byte, layerType string) (hfconfig.Rotary, error) {
	if s.pairing == "" {
		r, err := hfconfig.Parse(config, layerType)
		if errors.Is(err, hfconfig.ErrUnknownModel) {
			err = fmt.Errorf("%w (here, -pairing halves or -pairing adjacent)", err)
		}
		return r, err
	}
	for _, p := range []rope.Pairing{rope.Halves, rope.Adjacent} {
		if s.pairing == p.String() {
			return hfconfig.ParseWithPairing(config, layerType, p)
		}
	}
	return hfconfig.Rotary{}, fmt.Errorf("-pairing is %q, must be halves or adjacent", s.pairing)
}

// printRotation prints the settings of one rotation, and a table of its frequencies.
func (s settings) printRotation(w io.Writer, r hfconfig.Rotary) error {
	// Fixing the length hides whether the scaling depends on it, so describe both ways.
	anyLength, err := rope.Describe(r.HeadDim, r.Options...)
	if err != nil {
		return err
	}
	d, err := rope.Describe(r.HeadDim, append(r.Options, rope.WithLength(float64(s.length)))...)
	if err != nil {
		return err
	}

	printField(w, "model type", r.ModelType)
	printField(w, "pairing", d.Pairing)
	if d.Frequencies[0] < 0 {
		printField(w, "direction", "clockwise")
	}
	printField(w, "head width", d.HeadDim)
	printField(w, "rotary width", d.RotaryDim)
	if r.QueryOffset != 0 {
		printField(w, "query offset", r.QueryOffset)
	}
	printField(w, "base", baseText(d))
	printField(w, "scaling", scalingText(d.Scaling))
	if anyLength.LengthDependent {
		printField(w, "at length", fmt.Sprint(s.length, " (set it with -length)"))
	}
	printField(w, "attention factor", fmt.Sprintf("%.6g", d.AttentionFactor))
	printField(w, "softmax multiplier", fmt.Sprintf("%.6g", r.SoftmaxMultiplier))
	if q := r.QueryScale; q.Beta != 0 {
		printField(w, "query scale", queryScaleText(q))
	}
	if q := r.UnrotatedQueryScale; q.Beta != 0 {
		printField(w, "if unrotated", "query scale "+queryScaleText(q))
	}
	if r.UnrotatedLayers != nil {
		printField(w, "unrotated layers", r.UnrotatedLayers)
	}

	// A wavelength is the number of positions in which a pair makes a full turn.
	fmt.Fprintf(w, "\n%4s %13s %13s\n", "pair", "frequency", "wavelength")
	for i, f := range d.Frequencies {
		fmt.Fprintf(w, "%4d %13.6g %13.6g", i, f, 2*math.Pi/math.Abs(f))
		if d.Axes > 1 {
			fmt.Fprint(w, "  ", []string{"time", "height", "width"}[3-d.Axes+d.AxisOfPair[i]])
		}
		fmt.Fprintln(w)
	}
	return nil
}

func baseText(d rope.Description) string {
	if d.Base == 0 {
		return "none (the model lists its frequencies)"
	}
	return strconv.FormatFloat(d.Base, 'f', -1, 64)
}

func queryScaleText(q hfconfig.QueryScale) string {
	n := "position"
	if q.Offset != 0 {
		n = fmt.Sprintf("(position+%d)", q.Offset)
	}
	if q.Smooth {
		return fmt.Sprintf("1 + %.6g ln max(1, %s/%d)", q.Beta, n, q.Length)
	}
	return fmt.Sprintf("1 + %.6g ln(1 + floor(%s/%d))", q.Beta, n, q.Length)
}

// scalingText names a scaling and the fields that are not left at their defaults.
func scalingText(s rope.Scaling) string {
	if s == nil {
		return "none"
	}
	v := reflect.ValueOf(s)
	words := []string{v.Type().Name()}
	for i := range v.NumField() {
		// Skip LongRoPE's long lists. Their effect shows in the table of frequencies.
		if field := v.Field(i); !field.IsZero() && field.Kind() != reflect.Slice {
			words = append(words, fmt.Sprintf("%s=%v", v.Type().Field(i).Name, field))
		}
	}
	return strings.Join(words, " ")
}

func printField(w io.Writer, name string, value any) { fmt.Fprintf(w, "%-19s %v\n", name, value) }
