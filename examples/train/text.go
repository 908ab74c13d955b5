package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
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
	// minChars leaves one window for training and one for validation.
	minChars = 2 * (seqLen + 1)
	// maxVocab bounds the logits. Rarer characters share the last token.
	maxVocab = 8192
)

// A token is the number of a character.
type token uint16

// A corpus is a text as tokens, one for each character.
type corpus struct {
	chars             []rune // of each token
	train, validation []token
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

// readCorpus reads a text file, or the default text if path is empty.
func readCorpus(path string) (c corpus, err error) {
	if path == "" {
		if path, err = defaultText(); err != nil {
			return c, err
		}
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return c, err
	}
	if c, err = newCorpus(string(data)); err != nil {
		return c, fmt.Errorf("%s %w", path, err)
	}
	return c, nil
}

// newCorpus numbers the characters of text, the most frequent first, and holds
// out its last tenth for validation.
func newCorpus(text string) (corpus, error) {
	decoder := transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator, norm.NFC)
	text, _, err := transform.String(decoder, text)
	if err != nil {
		return corpus{}, errors.New("is binary or in another encoding, must be UTF-8 text")
	}
	if strings.ContainsRune(text, 0) {
		return corpus{}, errors.New("has a NUL byte, as binary and UTF-16 files do, must be UTF-8 text")
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	length := utf8.RuneCountInString(text)
	if length < minChars {
		return corpus{}, fmt.Errorf("has %d characters, must have at least %d", length, minChars)
	}

	count := map[rune]int{}
	for _, r := range text {
		count[r]++
	}
	chars := slices.SortedFunc(maps.Keys(count), func(a, b rune) int {
		return cmp.Or(cmp.Compare(count[b], count[a]), cmp.Compare(a, b))
	})
	tokenOf := map[rune]token{}
	for i, r := range chars {
		tokenOf[r] = token(min(i, maxVocab-1))
	}
	if len(chars) > maxVocab {
		chars = append(chars[:maxVocab-1], utf8.RuneError)
	}

	tokens := make([]token, 0, length)
	for _, r := range text {
		tokens = append(tokens, tokenOf[r])
	}
	split := len(tokens) - max(len(tokens)/10, seqLen+1)
	return corpus{chars, tokens[:split], tokens[split:]}, nil
}

// decode turns tokens back into text.
func (c corpus) decode(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.WriteRune(c.chars[t])
	}
	return text.String()
}
