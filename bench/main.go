// Command bench times this module beside PyTorch, ONNX Runtime, JAX, transformers
// and llama.cpp, and prints the tables of docs/performance.md. Run it from the
// module's root, on Linux, with a Python that has the peers of that page:
//
//	go run ./bench -python DIR/bin/python [JOB...]
//
// The jobs are rotation, accuracy, graphs, models, decoding and generation, and by
// default all run. The last four can be limited to some cases, run without Python, and
// profiled. The job models starts other processes, so to profile it run the job step
// instead:
//
//	go run ./bench -rounds 1 -cases "tiny long" -peers jax models
//	go run ./bench -rounds 1 -cases decode -formats bfloat16 -peers none -cpuprofile cpu.out generation
//	go run ./bench -cases small -cpuprofile cpu.out step
//	go run ./bench -rounds 1 -cases "block llama" -peers none -float64 graphs
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorgonia-rope/rope"
)

var (
	python  = flag.String("python", "python", "the Python `program` that has the peers")
	rounds  = flag.Int("rounds", 3, "how many times to take turns with each peer")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	flag.Parse()
	if *rounds < 1 {
		log.Fatalf("-rounds is %d, must be positive", *rounds)
	}
	if *savePath != "" {
		saveFrozenWeights(modelCases()[0], *savePath)
		return
	}
	if *profile != "" {
		f := must(os.Create(*profile))
		check(pprof.StartCPUProfile(f))
		defer pprof.StopCPUProfile()
	}
	jobs := map[string]func(){
		"rotation": rotation, "accuracy": accuracy, "graphs": graphs, "models": models, "decoding": decoding, "generation": generation,
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"rotation", "accuracy", "graphs", "models", "decoding", "generation"}
	}
	for _, name := range names {
		if name == "step" { // prints JSON, for models
			step()
			continue
		}
		if jobs[name] == nil {
			check(fmt.Errorf("job is %q, must be step or one of %v", name, slices.Sorted(maps.Keys(jobs))))
		}
		fmt.Printf("\n## %s (%s)\n\n", name, rope.Kernel())
		jobs[name]()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[V any](v V, err error) V {
	check(err)
	return v
}

// output runs a program and returns what it prints.
func output(program string, args ...string) []byte {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return out
}

// peer runs one of the peers' scripts and decodes its lines of JSON.
func peer[Row any](script string, args ...string) (rows []Row) {
	log.Println(script, strings.Join(args, " "))
	out := output(*python, append([]string{filepath.Join("bench", "peers", script)}, args...)...)
	for lines := json.NewDecoder(bytes.NewReader(out)); lines.More(); {
		var row Row
		check(lines.Decode(&row))
		rows = append(rows, row)
	}
	return rows
}

// nanoseconds times a call as the peers' script does: the median of batches of
// about a millisecond, after a warm-up of a third of the window.
func nanoseconds(window time.Duration, call func()) float64 {
	calls, start := 0, time.Now()
	for ; calls < 5 || time.Since(start) < window/3; calls++ {
		call()
	}
	batch := max(1, int(time.Duration(calls)*time.Millisecond/time.Since(start)))
	var samples []float64
	for start = time.Now(); len(samples) < 7 || time.Since(start) < window; {
		t := time.Now()
		for range batch {
			call()
		}
		samples = append(samples, float64(time.Since(t))/float64(batch))
	}
	return median(samples)
}

func median(samples []float64) float64 {
	s := slices.Sorted(slices.Values(samples))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

func header(columns ...string) {
	row(columns...)
	row(slices.Repeat([]string{"---"}, len(columns))...)
}

func row(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

// digits prints three significant digits, without an exponent.
func digits(v float64) string {
	return strconv.FormatFloat(must(strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)), 'f', -1, 64)
}

func ratio(v float64) string { return fmt.Sprintf("%.2fx", v) }
