package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/nn"
)

var smallFlags = strings.Fields("-layers 2 -heads 4 -kv-heads 2 -head-dim 4 -hidden 24 -seq 8 -batch 3 -seed 7 -sample 5")

func runIn(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(t.Context(), args, &out))
	return out.String()
}

// trainInto returns a new folder with a small model.
func trainInto(t *testing.T, text string, args ...string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "model")
	runIn(t, slices.Concat(smallFlags, []string{"-text", text, "-steps", "2", "-save", dir}, args)...)
	return dir
}

func readFolder(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	files := map[string][]byte{}
	for _, e := range entries {
		files[e.Name()], err = os.ReadFile(filepath.Join(dir, e.Name()))
		require.NoError(t, err)
	}
	return files
}

func TestResumingGivesTheSameBits(t *testing.T) {
	text, logs := writeFile(t, prose), t.TempDir()
	whole := trainInto(t, text, "-steps", "5", "-csv", filepath.Join(logs, "whole"))
	parts := trainInto(t, text, "-csv", filepath.Join(logs, "parts"))
	runIn(t, "-load", parts, "-save", parts, "-steps", "3", "-sample", "0", "-csv", filepath.Join(logs, "parts"))
	assert.Equal(t, readFolder(t, whole), readFolder(t, parts))
	assert.Equal(t, string(readFolder(t, logs)["whole"]), string(readFolder(t, logs)["parts"]))
}

func TestAnInterruptedRunSavesItsLastStep(t *testing.T) {
	text, dir := writeFile(t, prose), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := run(ctx, slices.Concat(smallFlags, []string{"-text", text, "-save", dir}), io.Discard)
	require.ErrorIs(t, err, errInterrupted)
	assert.ErrorContains(t, err, "step 1 is saved")
	assert.Equal(t, readFolder(t, trainInto(t, text, "-steps", "1")), readFolder(t, dir))
}

func TestASaveThatIsCutShortLeavesOneWholeModel(t *testing.T) {
	text := writeFile(t, prose)
	earlier, later := trainInto(t, text), trainInto(t, writeFile(t, strings.ToUpper(prose)), "-layers", "1")
	oneMoreStep := func(from, to string) map[string][]byte {
		runIn(t, "-load", from, "-save", to, "-steps", "1", "-sample", "0")
		return readFolder(t, to)
	}
	cutShort := func(staging string, moved []string) string {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(earlier)))
		require.NoError(t, os.CopyFS(filepath.Join(dir, staging), os.DirFS(later)))
		for _, name := range moved {
			require.NoError(t, os.Rename(filepath.Join(dir, staging, name), filepath.Join(dir, name)))
		}
		return dir
	}

	dir := cutShort(stagingDir, nil)
	assert.Equal(t, oneMoreStep(earlier, t.TempDir()), oneMoreStep(dir, dir))
	want := oneMoreStep(later, t.TempDir())
	for moved := range len(folderFiles) + 1 {
		dir := cutShort(committedDir, folderFiles[:moved])
		assert.Equal(t, want, oneMoreStep(dir, dir), "after %d files", moved)
	}
}

func TestTheLogCannotDamageAModel(t *testing.T) {
	dir := trainInto(t, writeFile(t, prose))
	want := readFolder(t, dir)
	for _, flag := range []string{"-load", "-save"} {
		err := run(t.Context(), []string{flag, dir, "-steps", "1", "-csv", filepath.Join(dir, weightsFile)}, io.Discard)
		assert.ErrorContains(t, err, "must not be a file of the model")
	}
	assert.Equal(t, want, readFolder(t, dir))
}

func TestSavingAgainKeepsPermissions(t *testing.T) {
	dir := trainInto(t, writeFile(t, prose))
	path := filepath.Join(dir, weightsFile)
	require.NoError(t, os.Chmod(path, 0o600))
	before, err := os.Stat(path)
	require.NoError(t, err)
	runIn(t, "-load", dir, "-save", dir, "-steps", "1", "-sample", "0")
	after, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, before.Mode(), after.Mode())
}

func TestNoStepsOnlyContinueThePrompt(t *testing.T) {
	text, dir := writeFile(t, prose), t.TempDir()
	trained := report.FindStringSubmatch(runIn(t, slices.Concat(smallFlags, []string{"-text", text, "-steps", "2", "-save", dir, "-prompt", "A ray"})...))
	assert.Contains(t, runIn(t, "-load", dir, "-steps", "0"), "validation loss "+trained[3]+", 0 tokens/s")

	require.NoError(t, os.Remove(text))
	assert.ErrorContains(t, run(t.Context(), []string{"-load", dir}, io.Discard), "is not there, pass -text FILE")
	assert.Equal(t, trained[2]+"\n", runIn(t, "-load", dir, "-steps", "0", "-prompt", "A ray", "-sample", "5"))
	require.NoError(t, os.Remove(filepath.Join(dir, trainingFile)))
	assert.Equal(t, trained[2]+"\n", runIn(t, "-load", dir, "-steps", "0", "-prompt", "A ray", "-sample", "5", "-seed", "7"))
}

// The first release wrote these folders, and the weights that it reached after 5
// more steps. Users have such folders, so they are never written again.
func TestFoldersOfTheFirstReleaseResume(t *testing.T) {
	for _, name := range []string{"saved", "saved_without_rope"} {
		dir := t.TempDir()
		assert.Equal(t, "31", mustRun(t, "-load", "testdata/"+name, "-steps", "5", "-sample", "0", "-save", dir).csv[1][0])
		assert.Equal(t, readFolder(t, "testdata/"+name)[configFile], readFolder(t, dir)[configFile])
		got, err := nn.Load(dir)
		require.NoError(t, err)
		want, err := nn.Load("testdata/" + name + "_resumed.safetensors")
		require.NoError(t, err)
		for key, w := range want.Weights { // kernels for other CPUs round differently
			assert.InDeltaSlice(t, w.Data(), got.Weights[key].Data(), 1e-6, "%s in %s", key, name)
		}
	}
}

func TestTwoRunsCannotSaveToOneFolder(t *testing.T) {
	text, dir := writeFile(t, prose), t.TempDir()
	lock, err := new(trainer).claimFolder(dir, "")
	require.NoError(t, err)
	args := slices.Concat(smallFlags, []string{"-text", text, "-steps", "1", "-save", dir})
	assert.ErrorContains(t, run(t.Context(), args, io.Discard), "another run is going to save there")
	require.NoError(t, lock.Close())
	runIn(t, args...)

	// This run loads, and another has finished before it takes the lock.
	late := &trainer{solver: new(nn.AdamW)}
	require.NoError(t, late.load(&settings{load: dir}))
	runIn(t, "-load", dir, "-save", dir, "-steps", "1")
	_, err = late.claimFolder(dir, dir)
	assert.ErrorContains(t, err, "another run has just saved")
}

func TestAClosedTerminalSaves(t *testing.T) {
	if runtime.GOOS == "windows" || signal.Ignored(syscall.SIGHUP) {
		t.Skip("needs SIGHUP")
	}
	log := filepath.Join(t.TempDir(), "log")
	self, err := os.FindProcess(os.Getpid())
	require.NoError(t, err)
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			if exists(log) { // the training has started
				_ = self.Signal(syscall.SIGHUP)
				return
			}
		}
	}()
	args := []string{"-text", writeFile(t, prose), "-steps", "10000000", "-save", t.TempDir(), "-csv", log}
	assert.ErrorContains(t, run(t.Context(), slices.Concat(smallFlags, args), io.Discard), "is saved")
}

func TestBadFolders(t *testing.T) {
	text := writeFile(t, prose)
	good := trainInto(t, text)
	edited := func(name, from, to string) string {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(good)))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), bytes.Replace(readFolder(t, good)[name], []byte(from), []byte(to), 1), 0o600))
		return dir
	}
	foreign := edited(configFile, "", "")
	require.NoError(t, os.Remove(filepath.Join(foreign, trainingFile)))

	for want, args := range map[string][]string{
		configFile:                               {"-load", t.TempDir()},
		"-layers is 3, but the model":            {"-load", good, "-layers", "3"},
		"-rope is false, but the model":          {"-load", good, "-rope=false"},
		"-batch is 0":                            {"-load", good, "-batch", "0"},
		"has the character 'Z'":                  {"-load", good, "-text", writeFile(t, prose+"Z")},
		"cannot resume the training":             {"-load", foreign},
		"which this program did not write":       {"-text", text, "-save", foreign},
		"would replace the trained model":        {"-text", text, "-save", good},
		"to continue it, or choose another":      {"-load", "testdata/saved", "-save", good},
		"config.json has no head_dim":            {"-load", edited(configFile, "head_dim", "other")},
		"eos_token_id is [1,2], must be null":    {"-load", edited(configFile, `eos_token_id": null`, `eos_token_id": [1, 2]`)},
		"has a rope_scaling":                     {"-load", edited(configFile, "{", `{"rope_scaling": {"factor": 8},`)},
		filepath.Base(text):                      {"-text", text, "-save", text},
		`"rope_theta":500000}, must be`:          {"-load", edited(configFile, "10000", "500000")},
		`hidden_act is "gelu", must be "silu"`:   {"-load", edited(configFile, "silu", "gelu")},
		"vocab_size is -21, must be from 1":      {"-load", edited(configFile, `vocab_size": `, `vocab_size": -`)},
		"does not fit its config.json":           {"-load", edited(configFile, `layers": 2`, `layers": 1`)},
		"config.json: -layers is 9999999":        {"-load", edited(configFile, `layers": 2`, `layers": 9999999`)},
		"must give each character its own":       {"-load", edited(tokenizerFile, `"A"`, `"An"`)},
		"tokenizer.json: invalid character":      {"-load", edited(tokenizerFile, "{", "")},
		"model.safetensors has a damaged header": {"-load", edited(weightsFile, "F32", "F16")},
		"has changed since":                      {"-load", edited(trainingFile, `sha256\":\"`+sha(t, text)[:2], `sha256\":\"--`)},
		"training.safetensors has no valid h":    {"-load", edited(trainingFile, "history", "mystery")},
	} {
		assert.ErrorContains(t, run(t.Context(), args, io.Discard), want)
	}
}

func sha(t *testing.T, path string) string {
	f, err := readText(path)
	require.NoError(t, err)
	return f.digest()
}

// savedLoss returns the validation loss of a folder in full, and the path of its text.
func savedLoss(t *testing.T, dir string, args ...string) (loss float64, path string) {
	t.Helper()
	s, err := parseFlags(append(args, "-load", dir, "-steps", "0"))
	require.NoError(t, err)
	tr := &trainer{solver: new(nn.AdamW)}
	require.NoError(t, tr.load(&s))
	text, err := tr.readCorpus(s)
	require.NoError(t, err)
	loss, err = validate(tr.model, text.validation, s.batch)
	require.NoError(t, err)
	return loss, s.text
}

// This checks the whole model, and so RoPE, against transformers.
func TestTransformersGetsTheSameValidationLoss(t *testing.T) {
	python := os.Getenv("ROPE_PYTHON")
	if python == "" {
		t.Skip("set ROPE_PYTHON to a Python that has transformers")
	}
	book, err := defaultText()
	require.NoError(t, err)
	for name, args := range map[string][]string{
		"grouped heads": {"-text", book, "-kv-heads", "2", "-steps", "100"},
		"no rotation":   slices.Concat(smallFlags, []string{"-rope=false", "-text", writeFile(t, strings.Repeat("cafe\u0301 , 🌈\r\n"+prose, 3))}),
	} {
		t.Run(name, func(t *testing.T) {
			dir, again := t.TempDir(), t.TempDir()
			runIn(t, append(args, "-save", dir)...)
			ours, text := savedLoss(t, dir, args...)

			cmd := exec.Command(python, "validate.py", dir, text, "--save", again)
			cmd.Stderr = os.Stderr
			output, err := cmd.Output()
			require.NoError(t, err)
			var theirs float64
			require.NoError(t, json.Unmarshal(output, &theirs))
			t.Logf("validation loss %.7f, in transformers %.7f", ours, theirs)
			assert.InDelta(t, theirs, ours, 1e-5)

			rounded, _ := savedLoss(t, again, args...)
			assert.InDelta(t, ours, rounded, 1e-2, "from shards of bfloat16")
		})
	}
}
