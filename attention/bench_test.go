package attention_test

import (
	"fmt"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/attention"
	"github.com/gorgonia-rope/rope/internal/guard"
	"github.com/gorgonia-rope/rope/machine"
)

// llama returns a problem that is rotated as Llama's layers are.
func llama(batch, tokens, heads, keyHeads, dim int) *problem {
	p := newProblem(batch, tokens, heads, keyHeads, dim)
	p.rope = []rope.Option{rope.WithPairing(rope.Halves)}
	p.setPositions(1, func(_, _, s int) float64 { return float64(s) })
	return p
}

// runFunc returns a function that runs g on a Machine.
func runFunc(b *testing.B, g *gorgonia.ExprGraph, opts ...machine.Option) func() {
	vm, err := machine.New(g, opts...)
	require.NoError(b, err)
	return func() {
		if err := vm.RunAll(); err != nil {
			b.Fatal(err)
		}
	}
}

// trainingStep returns a function that does the forward and backward passes.
func (p *problem) trainingStep(b *testing.B, opts ...machine.Option) func() {
	m := p.build(b, tensor.Float32)
	m.differentiate(b, p.grad)
	return runFunc(b, m.g, opts...)
}

func repeat(b *testing.B, step func()) {
	step()
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

// BenchmarkAttention times both passes of causal attention, by B,S,H,D.
func BenchmarkAttention(b *testing.B) { benchmarkShapes(b) }

// BenchmarkBFloat16 is BenchmarkAttention with products in bfloat16.
func BenchmarkBFloat16(b *testing.B) { benchmarkShapes(b, machine.WithBFloat16()) }

func benchmarkShapes(b *testing.B, opts ...machine.Option) {
	for _, s := range [][4]int{
		{16, 128, 4, 32}, {4, 512, 8, 64}, {16, 37, 4, 32}, {1, 2048, 8, 64},
		{16, 128, 4, 24}, {4, 256, 4, 128}, {1, 128, 4, 32}, {1, 2048, 1, 64},
	} {
		b.Run(fmt.Sprintf("%d,%d,%d,%d", s[0], s[1], s[2], s[3]), func(b *testing.B) {
			repeat(b, llama(s[0], s[1], s[2], s[2], s[3]).trainingStep(b, opts...))
		})
	}
}

// BenchmarkVariants times both passes at 1,2048,8,64 with other heads and options.
func BenchmarkVariants(b *testing.B) {
	for _, v := range []struct {
		name     string
		keyHeads int
		change   func(*problem)
	}{
		{"none", 8, func(*problem) {}},
		{"2 key heads", 2, func(*problem) {}},
		{"1 key head", 1, func(*problem) {}},
		{"full", 8, func(p *problem) { p.full = true }},
		{"window of 128", 8, func(p *problem) { p.window = 128 }},
		{"documents of 100", 8, func(p *problem) { p.setIDs(func(_, s int) int { return s / 100 }) }},
		{"scattered segments", 8, func(p *problem) { p.setIDs(func(_, s int) int { return s % 20 }) }},
		{"soft cap", 8, func(p *problem) { p.softCap = 30 }},
		{"sinks", 8, func(p *problem) { p.sinks = p.grad[:p.heads] }},
		{"dropout", 8, func(p *problem) { p.dropout = 0.1 }},
		{"bias", 8, func(p *problem) {
			p.bias, p.biasShape = make([]float64, p.tokens*p.keys), [...]int{1, 1, p.tokens, p.keys}
		}},
	} {
		b.Run(v.name, func(b *testing.B) {
			p := llama(1, 2048, 8, v.keyHeads, 64)
			v.change(p)
			repeat(b, p.trainingStep(b))
		})
	}
}

// BenchmarkMemory reports the total allocation of a forward and a backward pass, by B,S,H,D. It
// starts with empty pools and turns the garbage collector off. The bytes per token should not grow with S.
func BenchmarkMemory(b *testing.B) {
	for i := range 8 {
		heads, tokens := 1+i/4*7, 1024<<(i%4)
		b.Run(fmt.Sprintf("1,%d,%d,64", tokens, heads), func(b *testing.B) {
			defer debug.SetGCPercent(debug.SetGCPercent(-1))
			step := llama(1, tokens, heads, heads, 64).trainingStep(b)
			var bytes float64
			for b.Loop() {
				guard.Live() // empties the pools
				bytes = guard.Allocated(step)
			}
			b.ReportMetric(bytes/(1<<20), "MiB")
			b.ReportMetric(bytes/float64(tokens), "B/token")
		})
	}
}

// BenchmarkScatteredSegments times tokens that each see two keys at most, far apart.
func BenchmarkScatteredSegments(b *testing.B) {
	for _, tokens := range []int{8000, 80000} {
		b.Run(fmt.Sprint(tokens), func(b *testing.B) {
			p := llama(1, tokens, 1, 1, 8)
			p.setIDs(func(_, s int) int { return s % (tokens / 2) })
			repeat(b, p.trainingStep(b))
		})
	}
}

// decodingStep returns a function that decodes one token after the given number of cached ones,
// and then removes it again. Each call uses a later position.
func (p *problem) decodingStep(b *testing.B, tokens int, format ...attention.CacheOption) func() {
	cache := newCache(b, tokens+1, format...)
	prompt := llama(1, tokens, p.keyHeads, p.keyHeads, p.dim)
	prompt.rope = p.rope
	runFunc(b, prompt.build(b, tensor.Float32, attention.WithCache(cache)).g)()
	m := p.build(b, tensor.Float32, attention.WithCache(cache))
	run, position := runFunc(b, m.g), m.positions.Value().(*tensor.Dense).Float64s()
	position[0] = float64(tokens)
	return func() {
		position[0]++
		run()
		if err := cache.Truncate(tokens); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkDecode times one token of one layer, by tokens,H,key heads,D and format.
func BenchmarkDecode(b *testing.B) {
	formats := [][]attention.CacheOption{nil, {attention.WithFloat16()}, {attention.WithBFloat16()}}
	for _, s := range [][4]int{{128, 4, 4, 32}, {2048, 9, 3, 64}, {2048, 8, 1, 128}, {8192, 32, 8, 128}} {
		for i, name := range []string{"float32", "float16", "bfloat16"} {
			b.Run(fmt.Sprintf("%d,%d,%d,%d/%s", s[0], s[1], s[2], s[3], name), func(b *testing.B) {
				repeat(b, llama(1, 1, s[1], s[2], s[3]).decodingStep(b, s[0], formats[i]...))
			})
		}
	}
}

// BenchmarkDynamicNTK times a token beyond MaxLength, for which all cached keys are rotated again.
func BenchmarkDynamicNTK(b *testing.B) {
	p := llama(1, 1, 8, 2, 128)
	p.rope = append(p.rope, rope.WithScaling(rope.DynamicNTK{Factor: 2, MaxLength: 4096}))
	repeat(b, p.decodingStep(b, 8000))
}
