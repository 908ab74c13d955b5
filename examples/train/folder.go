package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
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

// The files of a saved folder. Only the last is not for transformers.
const (
	weightsFile         = "model.safetensors"
	configFile          = "config.json"
	tokenizerFile       = "tokenizer.json"
	tokenizerConfigFile = "tokenizer_config.json"
	trainingFile        = "training.safetensors" // the solver's state, and a history under historyKey
	historyKey          = "history"
)

var folderFiles = []string{trainingFile, configFile, tokenizerFile, tokenizerConfigFile, weightsFile}

// The files must change together. They are written to unfinished, which is then
// renamed to finished, and moved into place from there. If a save is cut short
// before that rename, the folder is as it was. After it, a file in finished
// counts in place of the folder's own.
const unfinished, finished = ".saving", ".saved"

// claimFolder locks dir against other runs until unlock is called or the process
// ends. It finds out before the training whether saving will work, and refuses to
// replace any model but the one that was loaded.
func (l *learner) claimFolder(dir, loaded string) (unlock func() error, err error) {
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
	switch i := slices.IndexFunc(folderFiles, func(name string) bool { return exists(current(dir, name)) }); {
	case sameFile(dir, loaded):
		err = l.checkUnchanged(dir)
	case exists(current(dir, trainingFile)):
		err = fmt.Errorf("-save would replace the trained model in %s: add -load %[1]s to continue it, or choose another folder", dir)
	case i >= 0:
		err = fmt.Errorf("-save would replace %s, which this program did not write: choose another folder", filepath.Join(dir, folderFiles[i]))
	}
	if staging := filepath.Join(dir, unfinished); err == nil {
		err = errors.Join(os.MkdirAll(staging, 0o777), os.RemoveAll(staging))
	}
	if err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock.Unlock, nil
}

// checkUnchanged returns an error if another run has saved to dir since load began.
func (l *learner) checkUnchanged(dir string) error {
	if now, _ := os.Stat(current(dir, trainingFile)); now != nil && !os.SameFile(now, l.loadedFile) {
		return fmt.Errorf("another run has just saved to %s: try again", dir)
	}
	return nil
}

func (l *learner) save(dir string) error {
	staging := filepath.Join(dir, unfinished)
	if err := errors.Join(moveFinished(dir), os.MkdirAll(staging, 0o777)); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	history, err := json.Marshal(l.history)
	err = errors.Join(err,
		writeJSON(filepath.Join(staging, configFile), newLlamaConfig(l.architecture, len(l.vocabulary))),
		writeJSON(filepath.Join(staging, tokenizerFile), newTokenizer(l.vocabulary)),
		writeJSON(filepath.Join(staging, tokenizerConfigFile), json.RawMessage(tokenizerConfig)),
		// nn.Save comes last because it also syncs the folder.
		nn.Save(filepath.Join(staging, weightsFile), l.weights),
		nn.Save(filepath.Join(staging, trainingFile), nil, nn.WithSolver(l.solver), nn.WithMetadata(map[string]string{historyKey: string(history)})),
	)
	if err != nil {
		return err
	}
	for _, name := range folderFiles {
		if earlier, err := os.Stat(filepath.Join(dir, name)); err == nil {
			_ = os.Chmod(filepath.Join(staging, name), earlier.Mode().Perm()) // some file systems have no permissions
		}
	}
	if err := os.Rename(staging, filepath.Join(dir, finished)); err != nil {
		return err
	}
	syncFolder(dir)
	syncFolder(filepath.Join(dir, ".."))
	return moveFinished(dir)
}

// syncFolder makes renames survive a loss of power, on the systems that can.
func syncFolder(dir string) {
	if f, err := os.Open(dir); err == nil {
		_ = errors.Join(f.Sync(), f.Close())
	}
}

func moveFinished(dir string) error {
	for _, name := range folderFiles {
		if err := os.Rename(filepath.Join(dir, finished, name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	syncFolder(dir)
	return os.RemoveAll(filepath.Join(dir, finished))
}

// isInModel reports whether path is one of the files of the model in dir, if any.
func isInModel(path, dir string) bool {
	return dir != "" && slices.ContainsFunc(folderFiles, func(name string) bool { return sameFile(path, current(dir, name)) })
}

// current returns the path of the latest version of a file.
func current(dir, name string) string {
	if path := filepath.Join(dir, finished, name); exists(path) {
		return path
	}
	return filepath.Join(dir, name)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// load reads the folder s.load, and gives its settings to the flags that were
// left out.
func (l *learner) load(s *settings) error {
	l.loadedFile, _ = os.Stat(current(s.load, trainingFile))
	a, v, err := readDescription(current(s.load, configFile), current(s.load, tokenizerFile))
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

	// To write, the model is enough.
	if path := current(s.load, trainingFile); s.steps > 0 || exists(path) {
		if err := l.resume(path, s); err != nil {
			return err
		}
	}
	if err := s.check(len(v), s.batch); err != nil {
		return err
	}

	path := current(s.load, weightsFile)
	if !exists(path) {
		path = s.load // which may have shards
	}
	saved, err := nn.Load(path)
	if err != nil {
		return err
	}
	l.model = newModel(a, v, rand.New(rand.NewPCG(0, 0)))
	if err := l.weights.CopyFrom(saved.Weights); err != nil {
		return fmt.Errorf("%s does not fit its %s: %w", path, configFile, err)
	}
	return l.checkUnchanged(s.load)
}

func (l *learner) resume(path string, s *settings) error {
	saved, err := nn.Load(path)
	if err != nil {
		return fmt.Errorf("cannot resume the training: %w", err)
	}
	if err := json.Unmarshal([]byte(saved.Metadata[historyKey]), &l.history); err != nil {
		return fmt.Errorf("%s has no valid history: %w", path, err)
	}
	if !s.given["batch"] {
		s.batch = l.Batch
	}
	if !s.given["seed"] {
		s.seed = l.Seed
	}
	if !s.given["bfloat16"] {
		s.bfloat16 = l.BFloat16
	}
	if !s.given["text"] {
		s.text = l.Text
	}
	return l.solver.Restore(saved)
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
