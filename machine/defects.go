package machine

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/gorgonia-rope/rope/internal/graph"
)

// refuseDefects returns an error for the first node that Gorgonia gets wrong.
func refuseDefects(nodes gorgonia.Nodes) error {
	for _, n := range nodes {
		if defect := defectOf(n); defect != "" {
			return fmt.Errorf("node %s: %s", n.Name(), defect)
		}
	}
	return nil
}

func defectOf(n *gorgonia.Node) string {
	switch kind, _ := graph.Stock(n); {
	case kind == "dropoutDiffOp":
		return "gorgonia.Dropout has a wrong gradient: use nn.Dropout"
	}
	return ""
}
