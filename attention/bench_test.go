package attention_test

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
)

// llama returns a problem that is rotated as Llama's layers are.
func llama(batch, tokens, heads, keyHeads, dim int) *problem {
	p := newProblem(batch, tokens, heads, keyHeads, dim)
	p.rope = []rope.Option{rope.WithPairing(rope.Halves)}
	p.setPositions(1, func(_, _, s int) float64 { return float64(s) })
	return p
}

// stepOf returns a function that runs g on a TapeMachine.
func stepOf(b *testing.B, g *gorgonia.ExprGraph) func() {
	vm := gorgonia.NewTapeMachine(g)
	b.Cleanup(func() { require.NoError(b, vm.Close()) })
	return func() {
		if err := vm.RunAll(); err != nil {
			b.Fatal(err)
		}
		vm.Reset()
	}
}

// trainingStep returns a function that does the forward and backward passes.
func (p *problem) trainingStep(b *testing.B, opts ...attention.Option) func() {
	m := p.build(b, tensor.Float32, opts...)
	m.differentiate(b, p.grad)
	return stepOf(b, m.g)
}

func (p *problem) benchmark(b *testing.B, opts ...attention.Option) {
	step := p.trainingStep(b, opts...)
	step()
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

// BenchmarkAttention times both passes of causal attention, by B,S,H,D.
func BenchmarkAttention(b *testing.B) { benchmarkShapes(b) }

// BenchmarkOutputReuse is BenchmarkAttention with WithOutputReuse.
func BenchmarkOutputReuse(b *testing.B) { benchmarkShapes(b, attention.WithOutputReuse()) }

func benchmarkShapes(b *testing.B, opts ...attention.Option) {
	for _, s := range [][4]int{
		{16, 128, 4, 32}, {4, 512, 8, 64}, {16, 37, 4, 32}, {1, 2048, 8, 64},
		{16, 128, 4, 24}, {4, 256, 4, 128}, {1, 128, 4, 32}, {1, 2048, 1, 64},
	} {
		b.Run(fmt.Sprintf("%d,%d,%d,%d", s[0], s[1], s[2], s[3]), func(b *testing.B) {
			llama(s[0], s[1], s[2], s[2], s[3]).benchmark(b, opts...)
		})
	}
}

// BenchmarkVariants times both passes at 1,2048,8,64 with other heads and masks.
func BenchmarkVariants(b *testing.B) {
	for _, v := range []struct {
		name     string
		keyHeads int
		change   func(*problem)
	}{
		{"2 key heads", 2, func(*problem) {}},
		{"1 key head", 1, func(*problem) {}},
		{"full", 8, func(p *problem) { p.full = true }},
		{"window of 128", 8, func(p *problem) { p.window = 128 }},
		{"documents of 100", 8, func(p *problem) { p.setIDs(func(_, s int) int { return s / 100 }) }},
	} {
		b.Run(v.name, func(b *testing.B) {
			p := llama(1, 2048, 8, v.keyHeads, 64)
			v.change(p)
			p.benchmark(b)
		})
	}
}

// BenchmarkMemory reports all that both passes allocate, by B,S,H,D, starting
// without scratch memory and collecting none. The bytes per token do not grow.
func BenchmarkMemory(b *testing.B) {
	for i := range 8 {
		heads, tokens := 1+i/4*7, 1024<<(i%4)
		b.Run(fmt.Sprintf("1,%d,%d,64", tokens, heads), func(b *testing.B) {
			defer debug.SetGCPercent(debug.SetGCPercent(-1))
			step := llama(1, tokens, heads, heads, 64).trainingStep(b)
			var before, after runtime.MemStats
			for b.Loop() {
				runtime.GC() // twice, to empty every sync.Pool
				runtime.GC()
				runtime.ReadMemStats(&before)
				step()
				runtime.ReadMemStats(&after)
			}
			bytes := float64(after.TotalAlloc - before.TotalAlloc)
			b.ReportMetric(bytes/(1<<20), "MiB")
			b.ReportMetric(bytes/float64(tokens), "B/token")
		})
	}
}

// BenchmarkDecode times one token of one layer, by window,H,key heads,D.
func BenchmarkDecode(b *testing.B) {
	for _, s := range [][4]int{{128, 4, 4, 32}, {2048, 8, 8, 64}, {2048, 32, 8, 128}, {2048, 8, 1, 128}} {
		b.Run(fmt.Sprintf("%d,%d,%d,%d", s[0], s[1], s[2], s[3]), func(b *testing.B) {
			p := llama(1, 1, s[1], s[2], s[3])
			p.window = s[0]
			cache, err := attention.NewCache(p.window)
			require.NoError(b, err)
			m := p.build(b, tensor.Float32, attention.WithCache(cache))
			run, position := stepOf(b, m.g), m.positions.Value().(*tensor.Dense).Float64s()
			step := func() {
				position[0] = float64(cache.Len())
				run()
			}
			for range p.window {
				step()
			}
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
