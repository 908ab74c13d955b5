package introspect_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorgonia-rope/rope/internal/introspect"
)

// gorgoniaSource returns the folder of the Gorgonia in use, its version, and the
// names of the files that this build compiles.
func gorgoniaSource(t *testing.T) (dir, version string, files []string) {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.Dir}}|{{.Module.Version}}|{{join .GoFiles "|"}}`, "gorgonia.org/gorgonia").Output()
	require.NoError(t, err)
	fields := strings.Split(strings.TrimSpace(string(out)), "|")
	return fields[0], fields[1], fields[2:]
}

// An op type has the method InferShape, or embeds Op or another op type.
func TestEveryOpTypeHasARow(t *testing.T) {
	dir, version, files := gorgoniaSource(t)
	assert.Equal(t, introspect.Version, version)

	typeName := func(e ast.Expr) string {
		if pointer, ok := e.(*ast.StarExpr); ok {
			e = pointer.X
		}
		if name, ok := e.(*ast.Ident); ok {
			return name.Name
		}
		return ""
	}
	ops, embedded := map[string]bool{"Op": true}, map[string][]string{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for n := range ast.Preorder(file) {
			switch n := n.(type) {
			case *ast.FuncDecl:
				if n.Recv != nil && n.Name.Name == "InferShape" {
					ops[typeName(n.Recv.List[0].Type)] = true
				}
			case *ast.TypeSpec:
				if s, ok := n.Type.(*ast.StructType); ok {
					for _, field := range s.Fields.List {
						if field.Names == nil {
							embedded[n.Name.Name] = append(embedded[n.Name.Name], typeName(field.Type))
						}
					}
				}
			}
		}
	}
	for count := 0; count != len(ops); {
		count = len(ops)
		for name, inner := range embedded {
			if slices.ContainsFunc(inner, func(name string) bool { return ops[name] }) {
				ops[name] = true
			}
		}
	}
	delete(ops, "Op")
	assert.Equal(t, slices.Sorted(maps.Keys(ops)), introspect.TypeNames())
}
