package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/gofrs/flock"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gorgonia-rope/rope/nn"
)

// The files of a saved folder. transformers reads all but the last.
const (
	weightsFile         = "model.safetensors"
	configFile          = "config.json"
	tokenizerFile       = "tokenizer.json"
	tokenizerConfigFile = "tokenizer_config.json"
	trainingFile        = "training.safetensors" // the solver's state, and a history under historyKey
	historyKey          = "history"
)

var folderFiles = []string{trainingFile, configFile, tokenizerFile, tokenizerConfigFile, weightsFile}

// A save must replace all the files together, or none:
//
//  1. It writes them to stagingDir. If it stops here, the folder is unchanged.
//  2. It renames stagingDir to committedDir. From here on, load prefers the files there.
//  3. It moves them into the folder one by one. If it stops, the next save does the rest.
const stagingDir, committedDir = ".saving", ".saved"

// claimFolder locks dir against other runs until the lock is closed or the process
// ends. It finds out before the training whether saving will work, and refuses to
// replace any model but the one that was loaded.
func (tr *trainer) claimFolder(dir, loaded string) (_ io.Closer, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if runtime.GOOS == "windows" { // which cannot lock a folder
		lock = flock.New(filepath.Join(dir, ".lock"))
	}
	if locked, err := lock.TryLock(); !locked {
		return nil, fmt.Errorf("cannot lock %s: %w", dir, cmp.Or(err, errors.New("another run is going to save there")))
	}
	switch i := slices.IndexFunc(folderFiles, func(name string) bool { return exists(latest(dir, name)) }); {
	case sameFile(dir, loaded):
		err = tr.checkUnchanged(dir)
	case exists(latest(dir, trainingFile)):
		err = fmt.Errorf("-save would replace the trained model in %s: add -load %[1]s to continue it, or choose another folder", dir)
	case i >= 0:
		err = fmt.Errorf("-save would replace %s, which this program did not write: choose another folder", filepath.Join(dir, folderFiles[i]))
	}
	if staging := filepath.Join(dir, stagingDir); err == nil {
		err = errors.Join(os.MkdirAll(staging, 0o777), os.RemoveAll(staging))
	}
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock, nil
}

// checkUnchanged returns an error if another run has saved to dir since load began.
func (tr *trainer) checkUnchanged(dir string) error {
	if now, _ := os.Stat(latest(dir, trainingFile)); now != nil && !os.SameFile(now, tr.loadedFile) {
		return fmt.Errorf("another run has just saved to %s: try again", dir)
	}
	return nil
}

func (tr *trainer) save(dir string) error {
	staging := filepath.Join(dir, stagingDir)
	if err := errors.Join(moveCommitted(dir), os.MkdirAll(staging, 0o777)); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	history, err := json.Marshal(tr.history)
	err = errors.Join(err,
		writeJSON(filepath.Join(staging, configFile), newLlamaConfig(tr.architecture, len(tr.vocabulary))),
		writeJSON(filepath.Join(staging, tokenizerFile), newTokenizer(tr.vocabulary)),
		writeJSON(filepath.Join(staging, tokenizerConfigFile), json.RawMessage(tokenizerConfig)),
		// nn.Save comes last because it also syncs the folder.
		nn.Save(filepath.Join(staging, weightsFile), tr.weights),
		nn.Save(filepath.Join(staging, trainingFile), nil, nn.WithSolver(tr.solver), nn.WithMetadata(map[string]string{historyKey: string(history)})),
	)
	if err != nil {
		return err
	}
	for _, name := range folderFiles {
		if earlier, err := os.Stat(filepath.Join(dir, name)); err == nil {
			_ = os.Chmod(filepath.Join(staging, name), earlier.Mode().Perm()) // some file systems have no permissions
		}
	}
	if err := os.Rename(staging, filepath.Join(dir, committedDir)); err != nil {
		return err
	}
	syncFolder(dir)
	syncFolder(filepath.Join(dir, ".."))
	return moveCommitted(dir)
}

// syncFolder makes renames survive a loss of power, on the systems that can.
func syncFolder(dir string) {
	if f, err := os.Open(dir); err == nil {
		_ = errors.Join(f.Sync(), f.Close())
	}
}

func moveCommitted(dir string) error {
	for _, name := range folderFiles {
		if err := os.Rename(filepath.Join(dir, committedDir, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	syncFolder(dir)
	return os.RemoveAll(filepath.Join(dir, committedDir))
}

// isInModel reports whether path is one of the files of the model in dir, if any.
func isInModel(path, dir string) bool {
	return dir != "" && slices.ContainsFunc(folderFiles, func(name string) bool { return sameFile(path, latest(dir, name)) })
}

// latest returns the path of the newest committed version of a file.
func latest(dir, name string) string {
	if path := filepath.Join(dir, committedDir, name); exists(path) {
		return path
	}
	return filepath.Join(dir, name)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// load reads the folder s.load, and uses its settings for flags that were not given.
func (tr *trainer) load(s *settings) error {
	tr.loadedFile, _ = os.Stat(latest(s.load, trainingFile))
	a, v, err := readDescription(latest(s.load, configFile), latest(s.load, tokenizerFile))
	if err != nil {
		return err
	}
	for name, saved := range a.byFlag() {
		if asked := s.byFlag()[name]; s.given[name] && asked != saved {
			return fmt.Errorf("-%s is %d, but the model in %s has %d", name, asked, s.load, saved)
		}
	}
	if s.given["rope"] && s.rope != a.rope {
		return fmt.Errorf("-rope is %v, but the model in %s has %v", s.rope, s.load, a.rope)
	}
	s.architecture = a

	// Generating needs no training file.
	if path := latest(s.load, trainingFile); s.steps > 0 || exists(path) {
		if err := tr.resume(path, s); err != nil {
			return err
		}
	}
	if err := s.check(len(v), s.batch); err != nil {
		return err
	}

	path := latest(s.load, weightsFile)
	if !exists(path) {
		path = s.load // which may have shards
	}
	saved, err := nn.Load(path)
	if err != nil {
		return err
	}
	tr.model = newModel(a, v, rand.New(rand.NewPCG(0, 0)))
	if err := tr.weights.CopyFrom(saved.Weights); err != nil {
		return fmt.Errorf("%s does not fit its %s: %w", path, configFile, err)
	}
	return tr.checkUnchanged(s.load)
}

// resume restores the solver and the history from a training file.
func (tr *trainer) resume(path string, s *settings) error {
	saved, err := nn.Load(path)
	if err != nil {
		return fmt.Errorf("cannot resume the training: %w", err)
	}
	if err := json.Unmarshal([]byte(saved.Metadata[historyKey]), &tr.history); err != nil {
		return fmt.Errorf("%s has no valid history: %w", path, err)
	}
	if !s.given["batch"] {
		s.batch = tr.Batch
	}
	if !s.given["seed"] {
		s.seed = tr.Seed
	}
	if !s.given["bfloat16"] {
		s.bfloat16 = tr.BFloat16
	}
	if !s.given["text"] {
		s.text = tr.Text
	}
	return tr.solver.Restore(saved)
}

func writeJSON[V any](path string, v V) error {
	text, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.Write(append(text, '\n'))
	return errors.Join(err, f.Sync(), f.Close())
}

func readJSON[V any](path string) (v V, err error) {
	text, err := readUpTo(path, 16<<20)
	if err != nil {
		return v, err
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		err = json.Unmarshal(text, &v)
	}
	if err != nil {
		return v, fmt.Errorf("%s: %w", path, err)
	}
	return v, nil
}
