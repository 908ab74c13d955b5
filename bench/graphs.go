package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"runtime"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/graphtest"
	"github.com/gorgonia-rope/rope/machine"
)

var (
	graphFiles = flag.String("graphs", "", "the `files` of the job graphs, with spaces between them; by default those in bench/peers")
	useFloat64 = flag.Bool("float64", false, "run the job graphs in float64, in the peers too")
)

// graphWindow is how long each graph is timed, as in peers/graphs.py.
const graphWindow = 400 * time.Millisecond

// A graphResult is one timing of a graph, forward and backward, as peers/graphs.py prints it.
type graphResult struct {
	Graph   string    `json:"graph"`
	Seconds float64   `json:"seconds"`
	Loss    float64   `json:"loss"`
	Norms   []float64 `json:"norms"` // of each weight's gradient

	allocations uint64 // in a warm run of ours
}

// graphs times graphs of Gorgonia's own ops on the machine, and prints a table for each file.
func graphs() {
	dtype, found := tensor.Float32, false
	if *useFloat64 {
		dtype = tensor.Float64
	}
	for _, path := range chosen(graphFiles, "bench/peers/models.txt", "bench/peers/others.txt", "bench/peers/ops.txt") {
		texts := slices.DeleteFunc(readGraphs(path), func(t graphText) bool {
			return !slices.Contains(chosen(caseList, t.name), t.name)
		})
		if len(texts) > 0 {
			found = true
			compareGraphs(path, texts, dtype)
		}
	}
	if !found {
		log.Fatalf("-cases is %q, must name a graph of the files", *caseList)
	}
}

// compareGraphs times our graphs and the peers' alternately, and checks that the results
// agree.
func compareGraphs(path string, texts []graphText, dtype tensor.Dtype) {
	peers := chosen(peerList, "torch", "torch-compile", "jax")
	var names []string
	times, ours := map[string]results{}, map[string]graphResult{}
	for _, t := range texts {
		names, times[t.name] = append(names, t.name), results{}
	}
	for range *rounds {
		for _, t := range texts {
			ours[t.name] = timeGraph(t, dtype)
			times[t.name].add("rope", 1e3*ours[t.name].Seconds)
		}
		for _, who := range peers {
			for _, theirs := range peer[graphResult]("graphs.py", append([]string{who, dtype.Name(), path}, names...)...) {
				if !ours[theirs.Graph].agrees(theirs) {
					log.Fatalf("results differ: rope has %+v, and %s has %+v", ours[theirs.Graph], who, theirs)
				}
				times[theirs.Graph].add(who, 1e3*theirs.Seconds)
			}
		}
	}

	fmt.Printf("`%s`, forward and backward in %v, in ms.", path, dtype)
	if *bfloat16 {
		fmt.Print(" Only rope multiplies in bfloat16.")
	}
	fmt.Print("\n\n")
	header(slices.Concat([]string{"graph", "rope", "allocations"}, peers, []string{"against torch", "against the best"})...)
	var againstEager, againstBest []float64
	for _, name := range names {
		t := times[name]
		cells := []string{name, cell(t["rope"]), fmt.Sprint(ours[name].allocations)}
		for _, who := range peers {
			cells = append(cells, cell(t[who]))
		}
		eager, best := t["torch"], t[t.lowest(peers)]
		row(append(cells, quotient(eager, t["rope"]), quotient(best, t["rope"]))...)
		if eager != nil {
			againstEager = append(againstEager, median(eager)/median(t["rope"]))
		}
		if best != nil {
			againstBest = append(againstBest, median(best)/median(t["rope"]))
		}
	}
	row(slices.Concat([]string{"geometric mean"}, make([]string, 2+len(peers)), []string{geometricMean(againstEager), geometricMean(againstBest)})...)
	fmt.Println()
}

func timeGraph(t graphText, dtype tensor.Dtype) graphResult {
	loss, weights := t.build(dtype)
	m := must(machine.New(loss.Graph(), machineOptions()...))
	defer m.Close()
	run := func() { check(m.RunAll()) }

	runtime.GC() // so that the garbage of earlier graphs is not collected during this one
	r := graphResult{Graph: t.name, Seconds: seconds(graphWindow, run), allocations: allocations(run)}
	r.Loss = graphtest.Floats(loss.Value())[0]
	for _, w := range weights {
		r.Norms = append(r.Norms, floats.Norm(graphtest.Grad(w), 2))
	}
	return r
}

// agrees reports whether two results differ by no more than rounding explains.
func (r graphResult) agrees(other graphResult) bool {
	tolerance := 1e-3
	if *useFloat64 {
		tolerance = 1e-9
	} else if *bfloat16 {
		tolerance = 3e-2
	}
	near := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*math.Abs(b) }
	return near(r.Loss, other.Loss) && slices.EqualFunc(r.Norms, other.Norms, near)
}

// allocations returns the number of allocations that a call makes, on all threads. It is
// the least of several calls, because the runtime's own goroutines are counted too.
func allocations(call func()) uint64 {
	least := uint64(math.MaxUint64)
	for range 4 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		call()
		runtime.ReadMemStats(&after)
		least = min(least, after.Mallocs-before.Mallocs)
	}
	return least
}

func geometricMean(ratios []float64) string {
	if len(ratios) == 0 {
		return "-"
	}
	return ratio(stat.GeometricMean(ratios, nil))
}
