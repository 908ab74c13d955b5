package lanes

import (
	"slices"
	"strings"
)

// A register is virtual until allocate gives it the name of a real one.
type register struct {
	general  bool      // holds an address or a count
	defined  int       // the instruction that makes a vector
	alias    *register // the variable that it is computed into
	required string    // the only real register that will do, if any
	live     *span
	name     string
}

// A span is a range of instructions, including both ends.
type span struct{ first, last int }

// An instruction can be written in any of its forms.
type instruction struct {
	forms []form
	dst   *register // or nil
	src   []*register
}

// allocate names the registers by a linear scan, and returns the lines of
// assembly. It fails if too many are live at once.
func (k *Builder) allocate() (lines []string, ok bool) {
	k.findLiveSpans()
	holders := map[string]*register{}
	for at, in := range k.code {
		free := func(name string) bool { return holders[name] == nil || holders[name].live.last <= at }
		// Prefer a form that needs no move: its tied operand is the variable being
		// set, or is not used again.
		f := in.forms[max(0, slices.IndexFunc(in.forms, func(f form) bool {
			return f.tied == untied || in.src[f.tied] == in.dst || in.dst.name == "" && free(in.src[f.tied].name)
		}))]
		if in.dst != nil && in.dst.name == "" {
			names := k.candidates(in, f, free)
			if len(names) == 0 {
				return nil, false
			}
			in.dst.name, holders[names[0]] = names[0], in.dst
		}
		if f.tied != untied && in.src[f.tied].name != in.dst.name {
			lines = append(lines, expand(k.forms[move][0].text, in.dst, in.src[f.tied:])...)
		}
		lines = append(lines, expand(f.text, in.dst, in.src)...)
	}
	return lines, true
}

// candidates returns the registers that the result of in can take.
func (k *Builder) candidates(in instruction, f form, free func(name string) bool) []string {
	if f.tied != untied && free(in.src[f.tied].name) {
		return []string{in.src[f.tied].name}
	}
	names := k.vectors
	if in.dst.general {
		names = k.generals
	} else if in.dst.required != "" {
		names = []string{in.dst.required}
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		// The tied operand is copied first, which must not overwrite another.
		operand := slices.ContainsFunc(in.src, func(r *register) bool { return r.name == name })
		return !free(name) || f.tied != untied && operand
	})
}

// findLiveSpans finds the first and last use of each register. It also replaces
// each alias with its variable.
func (k *Builder) findLiveSpans() {
	var spans []*span
	touch := func(r *register, at int) *register {
		for r.alias != nil {
			r = r.alias
		}
		if r.live == nil {
			r.live = &span{first: at}
			spans = append(spans, r.live)
		}
		r.live.last = at
		return r
	}
	for at, in := range k.code {
		k.code[at].src = nil
		for _, r := range in.src {
			k.code[at].src = append(k.code[at].src, touch(r, at))
		}
		if in.dst != nil {
			k.code[at].dst = touch(in.dst, at)
		}
	}
	// A value from before a loop is needed again on its next iteration.
	for _, loop := range k.loops {
		for _, s := range spans {
			if s.first < loop.first && s.last >= loop.first {
				s.last = max(s.last, loop.last)
			}
		}
	}
}

// expand puts the names of registers into the text of a form.
func expand(text string, dst *register, src []*register) []string {
	for i, r := range src {
		text = strings.ReplaceAll(text, []string{"{a}", "{b}", "{c}"}[i], r.name)
	}
	if dst != nil {
		text = strings.ReplaceAll(text, "{d}", dst.name)
	}
	return strings.Split(text, "; ")
}
