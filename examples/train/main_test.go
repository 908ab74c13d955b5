package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope"
)

// minChars leaves one window of the default length for training and one for validation.
const minChars = 258

var (
	prose  = strings.Repeat("A ray of light bends\nas it enters the prism. ", 8)
	report = regexp.MustCompile(`(?s)^(\d+ training[^\n]+)\n\n(.*)\n\nvalidation loss (\d+\.\d\d), \d+ tokens/s\n$`)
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
	require.NoError(t, run(t.Context(), append(args, "-csv", path), &out))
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

func TestPromptLongerThanAWindow(t *testing.T) {
	got := runBriefly(t, prose, "-seq", "8", "-prompt", prose[:20])
	assert.Equal(t, prose[:20], got.sample[:20])
	assert.Len(t, got.sample, 24)
}

func TestSmallestSizes(t *testing.T) {
	got := runBriefly(t, "aaaa", "-seq", "1", "-heads", "1", "-head-dim", "2", "-hidden", "1", "-layers", "1")
	assert.Equal(t, "aaaaaa", got.sample)
	assert.Zero(t, got.loss)
}

func TestBFloat16IsInForceOrSaysSo(t *testing.T) {
	train := func(precision string) (output string, weights []byte) {
		dir := t.TempDir()
		return runIn(t, "-text", writeFile(t, prose), "-steps", "1", "-batch", "1", "-sample", "0", "-save", dir, precision), readFolder(t, dir)[weightsFile]
	}
	_, exact := train("-bfloat16=false")
	output, rounded := train("-bfloat16")
	assert.Equal(t, strings.Contains(output, "training runs in float32"), bytes.Equal(exact, rounded))
}

var long = flag.Bool("long", false, "also run the test that trains for minutes")

func TestBFloat16LearnsAsWell(t *testing.T) {
	if !*long {
		t.Skip("trains six models for 1,000 steps: pass -long")
	}
	for _, seed := range []string{"1", "2", "3"} {
		train := func(precision string) float64 {
			dir := t.TempDir()
			if strings.Contains(runIn(t, "-steps", "1000", "-seed", seed, "-sample", "0", "-save", dir, precision), "runs in float32") {
				t.Skip("this CPU has no bfloat16 products")
			}
			loss, _ := savedLoss(t, dir)
			return loss
		}
		rounded, exact := train("-bfloat16"), train("-bfloat16=false")
		t.Logf("seed %s: validation loss %.4f in float32, %.4f in bfloat16 (%+.2f%%)", seed, exact, rounded, 100*(rounded/exact-1))
		assert.InEpsilon(t, exact, rounded, 0.01)
	}
}

func TestShortestTextOfUnseenCharacters(t *testing.T) {
	text := distinct(minChars)
	got := runBriefly(t, text)
	assert.Equal(t, promptLen+4, utf8.RuneCountInString(got.sample))
	assert.Greater(t, got.loss, 5.0, "no character of the validation text was trained on")
}

func TestLearnsTheDefaultText(t *testing.T) {
	if testing.Short() || rope.Kernel() == "generic" {
		t.Skip("trains for 100 steps, which is quick only on the vector kernels")
	}
	assert.Less(t, mustRun(t, "-steps", "100").loss, 2.4)
}

func TestBadInput(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing", "file")
	text, large := writeFile(t, prose), filepath.Join(t.TempDir(), "large.txt")
	require.NoError(t, errors.Join(os.WriteFile(large, nil, 0o600), os.Truncate(large, maxText+1)))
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
		"write -rope=false":                                   {"-rope", "false"},
		"write -bfloat16=1":                                   {"-steps", "1", "--bfloat16", "1"},
		"several words in quotes":                             {"-prompt", "A", "ray"},
		"-prompt has the character 'Z'":                       {"-text", text, "-prompt", "Z"},
		"nothing new for -save":                               {"-load", missing, "-steps", "0", "-save", missing},
		"-kv-heads is 3, must divide -heads, which is 4":      {"-kv-heads", "3"},
		"-save or -load is empty":                             {"-save", ""},
		"is empty, must name a folder":                        {"-load", "", "-save", missing},
		"-kv-heads is 0, must be from 1":                      {"-kv-heads", "0"},
		"-head-dim is 7, must be even":                        {"-head-dim", "7"},
		"-layers is 129, must be from 1 to 128":               {"-layers", "129"},
		"-seq is 65537, must be from 1 to 65536":              {"-seq", "65537"},
		"must need at most 3: lower -batch":                   {"-batch", "256", "-seq", "4096"},
		"must need at most 3: lower -batch, -seq":             {"-heads", "65536", "-head-dim", "65536"},
		"large.txt is too large, must have at most 512 MiB":   {"-text", large},
		"text.txt is binary or in another encoding":           {"-text", writeFile(t, "\x89PNG"+prose)},
	} {
		assert.ErrorContains(t, run(t.Context(), args, new(strings.Builder)), want)
	}
}

func TestMissingDefaultText(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	assert.ErrorContains(t, run(t.Context(), nil, new(strings.Builder)), "pass -text FILE")
}

func TestACopyBuildsOutsideTheModule(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the compiler")
	}
	const module = "github.com/gorgonia-rope/rope"
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(".")))
	for _, name := range []string{"go.mod", "go.sum"} { // so that nothing is downloaded
		content, err := os.ReadFile(filepath.Join(root, name))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}

	var output []byte
	for _, args := range [][]string{
		{"mod", "edit", "-module", "example.com/copy", "-require", module + "@v0.0.0", "-replace", module + "=" + root},
		{"run", ".", "-text", writeFile(t, prose), "-steps", "1", "-batch", "1", "-sample", "1"},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		output, err = cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	assert.Regexp(t, report, string(output))
}
