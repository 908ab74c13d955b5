package hfconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A document is one file being read. It keeps the first fault found, and its
// values give harmless results after one, so that a rule can be written as a
// formula and checked once at its end.
type document struct {
	err  error
	read map[string]bool // the paths of the keys that have been looked up

	// objects holds those that have been decoded, by the start of their text.
	objects map[*byte]map[string]json.RawMessage
}

func (d *document) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// literal returns the object that has these members, which come from a table.
func (d *document) literal(prefix, members string) object {
	o := value{doc: d, raw: []byte("{" + members + "}")}.object()
	o.prefix = prefix
	return o
}

// decode returns the top-level object of a file.
func decode(file []byte) (object, error) {
	if len(file) > MaxFileSize {
		return object{}, fmt.Errorf("file is over %d MiB", MaxFileSize>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return object{}, fmt.Errorf("file is not text: %w", err)
	}
	text = quoteNonFinite(text)

	top := object{doc: &document{read: make(map[string]bool), objects: make(map[*byte]map[string]json.RawMessage)}}
	err = json.Unmarshal(text, &top.fields)
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		return object{}, fmt.Errorf("file is not JSON: line %d: %w", line, err)
	}
	if err != nil || top.fields == nil {
		return object{}, fmt.Errorf("file is %s, must be a JSON object", excerpt(text))
	}
	return top, nil
}

// nonFinite holds the words that Python writes for floats that JSON lacks.
var nonFinite = [...][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}

// quoteNonFinite turns those words into strings. They are then ignored under a
// key that is not read, such as time_step_limit, and refused under one that is.
func quoteNonFinite(text []byte) []byte {
	out := make([]byte, 0, len(text))
	copied, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case !inString:
			for _, word := range nonFinite {
				if c == word[0] && bytes.HasPrefix(text[i:], word) {
					out = append(out, text[copied:i]...)
					out = append(append(append(out, '"'), word...), '"')
					copied = i + len(word)
					i = copied - 1
					break
				}
			}
		}
	}
	return append(out, text[copied:]...)
}

// excerpt returns the start of a text on one line, for a message.
func excerpt(text []byte) string {
	const limit = 60
	start := bytes.ToValidUTF8(text[:min(len(text), limit)], nil)
	line := string(bytes.Join(bytes.Fields(start), []byte(" ")))
	if len(text) > limit {
		return line + "..."
	}
	return line
}
