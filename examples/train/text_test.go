package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// distinct returns n different Chinese characters.
func distinct(n int) string {
	runes := make([]rune, n)
	for i := range runes {
		runes[i] = '一' + rune(i)
	}
	return string(runes)
}

func roundTrip(t *testing.T, text string) string {
	t.Helper()
	v, c := newCorpus(t, text)
	assert.LessOrEqual(t, len(v), maxVocab)
	return v.decode(slices.Concat(c.train, c.validation))
}

func newCorpus(t *testing.T, text string) (vocabulary, corpus) {
	t.Helper()
	f, err := newTextFile("text", []byte(text))
	require.NoError(t, err)
	v := f.vocabulary()
	c, err := f.split(v, 128)
	require.NoError(t, err)
	return v, c
}

func TestEveryWayToSaveATextReadsAlike(t *testing.T) {
	want := prose + "café 🌈\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(want)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"plain":      want,
		"BOM":        "\uFEFF" + want,
		"CRLF":       strings.ReplaceAll(want, "\n", "\r\n"),
		"CR":         strings.ReplaceAll(want, "\n", "\r"),
		"decomposed": strings.ReplaceAll(want, "é", "e\u0301"),
		"UTF-16":     utf16,
	} {
		assert.Equal(t, want, roundTrip(t, text), name)
	}
}

func TestOtherEncodingsAreRefused(t *testing.T) {
	for name, text := range map[string]string{
		"Latin-1":            prose + "caf\xe9 noir",
		"Latin-1 after BOM":  "\uFEFF" + prose + "caf\xe9 noir",
		"cut in a character": prose + "\xe4\xb8",
		"UTF-16 without BOM": strings.Repeat("a\x00", minChars),
	} {
		_, err := newTextFile("text", []byte(text))
		assert.ErrorContains(t, err, "must be UTF-8 text", name)
	}
}

func TestOnlyTheRarestCharactersShareAToken(t *testing.T) {
	assert.Equal(t, distinct(maxVocab), roundTrip(t, distinct(maxVocab)))

	const common = "🌈🌈"
	assert.Equal(t, distinct(maxVocab-2)+"\uFFFD\uFFFD"+common, roundTrip(t, distinct(maxVocab)+common))
}

func TestLastTenthIsHeldOut(t *testing.T) {
	v, c := newCorpus(t, strings.Repeat("a", 1800)+strings.Repeat("b", 200))
	assert.Equal(t, strings.Repeat("a", 1800), v.decode(c.train))
	assert.Equal(t, strings.Repeat("b", 200), v.decode(c.validation))
}
