package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func Example() {
	main()
	// Output: [1.00 1.00 1.00 1.00 -0.30 1.38 0.99 1.01]
}

func TestReadmeShowsThisProgram(t *testing.T) {
	words := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	_, body, found := strings.Cut(words("main.go"), "func main() {")
	require.True(t, found)
	require.Contains(t, words("../../README.md"), strings.TrimSuffix(body, "}"))
}
