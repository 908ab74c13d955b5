package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

const (
	// maxText is the largest text file. Its bytes and its tokens are held in memory.
	maxText = 512 << 20
	// maxVocab is the largest vocabulary. Beyond it, the rarest characters share the last token.
	maxVocab = 8192
	// unknown is that shared token. It stands for any character that the vocabulary lacks.
	unknown = utf8.RuneError
)

// A token is the number of a character.
type token uint16

// A vocabulary has the character of each token.
type vocabulary []rune

// A corpus is a text as tokens, one for each character.
type corpus struct{ train, validation []token }

// A textFile has the bytes of a file, and how often each character occurs in it.
type textFile struct {
	path   string
	data   []byte
	counts []int32 // by character
	length int
}

// defaultText returns the path of a book that comes with Go.
func defaultText() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	path := filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt")
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		return "", fmt.Errorf("no default text in the Go installation, pass -text FILE: %w", err)
	}
	return path, nil
}

// readText reads a text file, or the default text if path is empty.
func readText(path string) (f *textFile, err error) {
	if path == "" {
		if path, err = defaultText(); err != nil {
			return nil, err
		}
	}
	data, err := readUpTo(path, maxText)
	if err != nil {
		return nil, err
	}
	return newTextFile(path, data)
}

// readUpTo is os.ReadFile with a limit, which also holds for a pipe.
func readUpTo(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() <= limit {
		data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
		if n, err := data.ReadFrom(io.LimitReader(f, limit+1)); n <= limit {
			return data.Bytes(), err
		}
	}
	return nil, fmt.Errorf("%s is too large, must have at most %d MiB", path, limit>>20)
}

func newTextFile(path string, data []byte) (*textFile, error) {
	f := &textFile{path: path, data: data, counts: make([]int32, utf8.MaxRune+1)}
	err := eachCharacter(data, func(r rune) error {
		f.counts[r]++
		f.length++
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return f, nil
}

// eachCharacter visits the characters of a text, in Unicode NFC and with \n line endings.
func eachCharacter(data []byte, visit func(rune) error) error {
	decoder := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator, norm.NFC)
	text := bufio.NewReader(transform.NewReader(bytes.NewReader(data), decoder))
	for previous := rune(0); ; {
		r, _, err := text.ReadRune()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return errors.New("is binary or in another encoding, must be UTF-8 text")
		case r == 0:
			return errors.New("has a NUL byte, as binary and UTF-16 files do, must be UTF-8 text")
		case r == '\r':
			err = visit('\n')
		case r != '\n' || previous != '\r':
			err = visit(r)
		}
		if previous = r; err != nil {
			return err
		}
	}
}

func (f *textFile) digest() string { return fmt.Sprintf("%x", sha256.Sum256(f.data)) }

// vocabulary numbers the characters of the text, the most frequent first.
func (f *textFile) vocabulary() (v vocabulary) {
	for r, count := range f.counts {
		if count > 0 {
			v = append(v, rune(r))
		}
	}
	slices.SortStableFunc(v, func(a, b rune) int { return cmp.Compare(f.counts[b], f.counts[a]) })
	if len(v) > maxVocab {
		v = slices.DeleteFunc(v, func(r rune) bool { return r == unknown })[:maxVocab]
		v[maxVocab-1] = unknown
	}
	return v
}

// split holds out the last tenth of the text for validation.
func (f *textFile) split(v vocabulary, seqLen int) (corpus, error) {
	if least := 2 * (seqLen + 1); f.length < least { // a window for each part
		return corpus{}, fmt.Errorf("%s has %d characters, must have at least %d", f.path, f.length, least)
	}
	tokens, err := v.encode(make([]token, 0, f.length), f.data)
	if err != nil {
		return corpus{}, fmt.Errorf("%s %w", f.path, err)
	}
	at := len(tokens) - max(len(tokens)/10, seqLen+1)
	return corpus{tokens[:at], tokens[at:]}, nil
}

// encode appends the tokens of a text.
func (v vocabulary) encode(tokens []token, data []byte) ([]token, error) {
	numbers := make([]token, utf8.MaxRune+1) // each token plus 1, or 0 for none
	for i, r := range v {
		numbers[r] = token(i + 1)
	}
	err := eachCharacter(data, func(r rune) error {
		number := cmp.Or(numbers[r], numbers[unknown])
		if number == 0 {
			return fmt.Errorf("has the character %q, which is not in the model's vocabulary", r)
		}
		tokens = append(tokens, number-1)
		return nil
	})
	return tokens, err
}

func (v vocabulary) encodePrompt(prompt string) ([]token, error) {
	tokens, err := v.encode(nil, []byte(prompt))
	if err != nil {
		return nil, fmt.Errorf("-prompt %w", err)
	} else if len(tokens) == 0 {
		return nil, errors.New("-prompt has no characters")
	}
	return tokens, nil
}

// decode turns tokens back into text.
func (v vocabulary) decode(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.WriteRune(v[t])
	}
	return text.String()
}
