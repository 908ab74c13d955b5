package nn_test

import (
	"go/format"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualsProgramPrintsWhatItSays(t *testing.T) {
	if testing.Short() {
		t.Skip("runs the compiler")
	}
	page, err := os.ReadFile("../docs/training.md")
	require.NoError(t, err)
	blocks := func(language string) string {
		var found []string
		for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(page, -1) {
			found = append(found, string(block[1]))
		}
		return strings.Join(found, "\n")
	}
	source, err := format.Source([]byte(blocks("go")))
	require.NoError(t, err)
	assert.Equal(t, string(source), blocks("go"), "as gofmt has it")

	// Outside the module's folder, it can import only public packages.
	dir := t.TempDir()
	path, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "lesson.exe")
	require.NoError(t, os.WriteFile(path, source, 0o600))
	output, err := exec.Command("go", "build", "-o", program, path).CombinedOutput()
	require.NoError(t, err, "%s", output)

	t.Chdir(dir)
	output, err = exec.Command(program).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, blocks("text"), string(output))
}
