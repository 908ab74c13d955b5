package main

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/gemm"
)

var (
	prose  = strings.Repeat("A ray of light bends\nas it enters the prism. ", 8)
	report = regexp.MustCompile(`(?s)^(\d+ training[^\n]+)\n\n(.*)\n\nvalidation loss (\d+\.\d\d), [1-9]\d* tokens/s\n$`)
)

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "text.txt")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// An outcome is all that a run reports, but for its speed.
type outcome struct {
	header, sample string
	loss           float64
	csv            [][]string
}

func mustRun(t *testing.T, args ...string) outcome {
	t.Helper()
	var out strings.Builder
	path := filepath.Join(t.TempDir(), "loss.csv")
	require.NoError(t, run(append(args, "-csv", path), &out))
	parts := report.FindStringSubmatch(out.String())
	require.NotNil(t, parts, out.String())
	loss, err := strconv.ParseFloat(parts[3], 64)
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	records, err := csv.NewReader(strings.NewReader(string(data))).ReadAll()
	require.NoError(t, err)
	return outcome{parts[1], parts[2], loss, records}
}

func runBriefly(t *testing.T, text string, args ...string) outcome {
	t.Helper()
	return mustRun(t, append([]string{"-text", writeFile(t, text), "-steps", "2", "-batch", "1", "-sample", "4"}, args...)...)
}

func TestReport(t *testing.T) {
	got := runBriefly(t, prose, "-sample", "100") // runs past the window
	assert.Contains(t, got.header, "231 training and 129 validation characters, vocabulary 21;")
	assert.Equal(t, prose[231:][:promptLen], got.sample[:promptLen])
	assert.Len(t, got.sample, promptLen+100)
	require.Len(t, got.csv, 3)
	assert.Equal(t, []string{"step", "loss"}, got.csv[0])
	assert.Regexp(t, `^2,\d\.\d{4}$`, strings.Join(got.csv[2], ","))
}

func TestSeedDecidesTheOutcome(t *testing.T) {
	want := runBriefly(t, prose)
	assert.NotEqual(t, want.csv, runBriefly(t, prose, "-seed", "2").csv)
	assert.NotEqual(t, want.csv, runBriefly(t, prose, "-rope=false").csv)

	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	assert.Equal(t, want, runBriefly(t, prose))
}

func TestShortestTextOfUnseenCharacters(t *testing.T) {
	text := distinct(minChars)
	got := runBriefly(t, text)
	assert.Equal(t, promptLen+4, utf8.RuneCountInString(got.sample))
	assert.Greater(t, got.loss, 5.0, "no character of the validation text was trained on")
}

func TestLearnsTheDefaultText(t *testing.T) {
	if testing.Short() || !gemm.Vectorized[float32]() {
		t.Skip("trains for 100 steps, which is quick only on the vector kernels")
	}
	assert.Less(t, mustRun(t, "-steps", "100").loss, 2.4)
}

func TestBadInput(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing", "file")
	text := writeFile(t, prose)
	for want, args := range map[string][]string{
		"must not be the text":                                {"-text", text, "-csv", text},
		"-steps is 0, must be at least 1":                     {"-steps", "0"},
		"-batch is 0, must be from 1 to 256":                  {"-batch", "0"},
		"-batch is 257, must be from 1 to 256":                {"-batch", "257"},
		"-sample is -1, must be from 0":                       {"-sample", "-1"},
		`argument "book.txt" is not a flag`:                   {"book.txt"},
		missing + ".txt":                                      {"-text", missing + ".txt"},
		missing + ".csv":                                      {"-text", writeFile(t, prose), "-batch", "1", "-csv", missing + ".csv"},
		"text.txt has 0 characters, must have at least 258":   {"-text", writeFile(t, "")},
		"text.txt has 257 characters, must have at least 258": {"-text", writeFile(t, distinct(257))},
		"text.txt is binary or in another encoding":           {"-text", writeFile(t, "\x89PNG"+prose)},
	} {
		assert.ErrorContains(t, run(args, new(strings.Builder)), want)
	}
}

func TestMissingDefaultText(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	assert.ErrorContains(t, run(nil, new(strings.Builder)), "pass -text FILE")
}
