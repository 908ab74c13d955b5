package hfconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A document is one file that is being read. It records the first error. After an error, its
// values go on returning harmless results, so a rule can be written without any error handling,
// and the error is checked once at the end.
type document struct {
	err  error
	read map[string]bool // the paths of the keys that have been looked up

	// objects caches the decoded objects, by the address of the first byte of their text.
	objects map[*byte]map[string]json.RawMessage
}

func (d *document) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// missing returns the value of a key that does not exist.
func (d *document) missing() value { return value{doc: d} }

// literal returns the JSON object with the given members, which come from one of this package's
// tables. Error messages put prefix before its keys.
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

// nonFinite lists the words that Python writes for floats that JSON cannot represent.
var nonFinite = [...][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}

// quoteNonFinite puts quotes around those words, so that the file is valid JSON. Under a key
// that is not read, such as time_step_limit, they are then ignored. Under a key that is read,
// they are refused as not being numbers.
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

// excerpt returns the start of a text, on one line, for an error message.
func excerpt(text []byte) string {
	const limit = 60
	start := bytes.ToValidUTF8(text[:min(len(text), limit)], nil)
	line := string(bytes.Join(bytes.Fields(start), []byte(" ")))
	if len(text) > limit {
		return line + "..."
	}
	return line
}
