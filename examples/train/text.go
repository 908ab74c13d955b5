package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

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

// A corpus is a text as tokens, one for each character.
type corpus struct {
	chars             []rune // of each token
	train, validation []int
}

// defaultText returns the path of a book that comes with Go.
func defaultText() (string, error) {
	root, err := exec.CommandContext(context.Background(), "go", "env", "GOROOT").Output()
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
	if err != nil || strings.ContainsRune(text, 0) {
		return corpus{}, errors.New("is binary or in another encoding, must be UTF-8 text")
	}
	runes := []rune(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
	if len(runes) < minChars {
		return corpus{}, fmt.Errorf("has %d characters, must have at least %d", len(runes), minChars)
	}

	count := map[rune]int{}
	for _, r := range runes {
		count[r]++
	}
	chars := slices.SortedFunc(maps.Keys(count), func(a, b rune) int {
		return cmp.Or(cmp.Compare(count[b], count[a]), cmp.Compare(a, b))
	})
	token := map[rune]int{}
	for i, r := range chars {
		token[r] = min(i, maxVocab-1)
	}
	if len(chars) > maxVocab {
		chars = append(chars[:maxVocab-1], '\uFFFD')
	}

	tokens := make([]int, len(runes))
	for i, r := range runes {
		tokens[i] = token[r]
	}
	split := len(tokens) - max(len(tokens)/10, seqLen+1)
	return corpus{chars, tokens[:split], tokens[split:]}, nil
}

// decode turns tokens back into text.
func (c corpus) decode(tokens []int) string {
	var text strings.Builder
	for _, token := range tokens {
		text.WriteRune(c.chars[token])
	}
	return text.String()
}
