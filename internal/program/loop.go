package program

import "github.com/gorgonia-rope/rope/internal/loop"

// A loopCall runs a loop on slots.
type loopCall struct {
	loop loop.Loop
	// The index in the loop of each operand and result of the step.
	in, out []int
	memory  [][]byte
}

// newLoopStep returns one step that runs the instructions of several. It stores the
// results that are kept or readOutside, and holds the others only a block at a time.
func newLoopStep(steps []*step, parts int, readOutside func(*slot) bool) *step {
	var (
		call   loopCall
		code   []loop.Instruction
		arrays []loop.Array
	)
	fused := &step{node: steps[0].node, run: call.run}
	index := map[*slot]int{}
	add := func(s *slot, stored bool) int {
		index[s], arrays = len(arrays), append(arrays, loop.Array{Len: s.len, Stored: stored})
		return index[s]
	}
	for _, st := range steps {
		instruction := loop.Instruction{Op: *st.instruction}
		for _, o := range st.in {
			if _, known := index[o.slot]; !known {
				fused.in, call.in = append(fused.in, whole(o.slot)), append(call.in, add(o.slot, true))
			}
			instruction.In = append(instruction.In, loop.Operand{Array: index[o.slot], View: o.view})
		}
		result := st.out[0]
		// A lone result is stored even if nothing reads it, so that Options.WatchNaN can
		// check it.
		stored := result.kept() || readOutside(result) || instruction.Accumulates() || len(steps) == 1
		if instruction.Out = add(result, stored); stored {
			fused.out, call.out = append(fused.out, result), append(call.out, instruction.Out)
		}
		code = append(code, instruction)
	}
	call.loop = forDtype(steps[0].out[0].dtype, loop.New[float32], loop.New[float64])(code, arrays, parts)
	call.memory = make([][]byte, len(arrays))
	fused.canOverwrite = func(result, operand int) bool {
		return loop.CanOverwrite(code, arrays, call.out[result], call.in[operand])
	}
	return fused
}

func (call *loopCall) run(p *Program, st *step) error {
	defer clear(call.memory)
	for i := range st.in {
		s := st.in[i].slot
		if err := s.check(); err != nil {
			return err
		}
		call.memory[call.in[i]] = s.data.Bytes()
	}
	for i, s := range st.out {
		call.memory[call.out[i]] = p.storage(s)
	}
	call.loop.Run(call.memory)
	return nil
}
