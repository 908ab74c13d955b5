package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gorgonia-rope/rope"
	"github.com/gorgonia-rope/rope/hfconfig"
)

// printLayers prints a table with a row for each group of equal layers.
func printLayers(w io.Writer, layers []hfconfig.Layer) error {
	var rows []string
	layersOfRow := make(map[string][]int)
	rotations := make(map[*rope.Option]string) // a cache: equal layers share their slice of options
	for i, l := range layers {
		rotation := "none"
		if l.Rotation != nil {
			if rotation = rotations[&l.Rotation[0]]; rotation == "" {
				d, err := rope.Describe(l.HeadDim, l.Rotation...)
				if err != nil {
					return err
				}
				rotation = rotationText(d)
				rotations[&l.Rotation[0]] = rotation
			}
		}
		row := rowText(l, rotation)
		if layersOfRow[row] == nil {
			rows = append(rows, row)
		}
		layersOfRow[row] = append(layersOfRow[row], i)
	}

	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "type\theads\twidth\tmask\tscale\trotation\talso\tlayers")
	for _, row := range rows {
		fmt.Fprintf(columns, "%s\t%s\n", row, ranges(layersOfRow[row]))
	}
	return columns.Flush()
}

// rowText returns the cells of a layer's row, separated by tabs.
func rowText(l hfconfig.Layer, rotation string) string {
	if l.Heads == 0 {
		return l.Type + strings.Repeat("\t-", 6)
	}
	mask := "bidirectional"
	if l.Causal {
		mask = "causal"
	}
	var also []string
	for _, feature := range []struct {
		has  bool
		text string
	}{
		{l.Window != 0, fmt.Sprint("window ", l.Window)},
		{l.Chunk != 0, fmt.Sprint("chunks of ", l.Chunk)},
		{l.SoftCap != 0, fmt.Sprint("cap ", l.SoftCap)},
		{l.Sinks, "sinks"},
		{l.QueryScale.Beta != 0, "query scale"},
		{l.ValueScale != 1, fmt.Sprint("values times ", l.ValueScale)},
		{l.Clip != 0, fmt.Sprint("clip ", l.Clip)},
		{l.SharesKeys, "shared keys"},
		{l.Spans, "spans"},
	} {
		if feature.has {
			also = append(also, feature.text)
		}
	}
	if also == nil {
		also = []string{"-"}
	}
	return fmt.Sprintf("%s\t%d q, %d kv\t%d qk, %d v\t%s\t%.6g\t%s\t%s",
		l.Type, l.Heads, l.KeyHeads, l.HeadDim, l.ValueDim, mask, l.Scale, rotation, strings.Join(also, ", "))
}

func rotationText(d rope.Description) string {
	text := fmt.Sprintf("%v %d:%d, base %s", d.Pairing, d.RotaryOffset, d.RotaryOffset+d.RotaryDim, baseText(d))
	if d.Scaling != nil {
		name, _, _ := strings.Cut(scalingText(d.Scaling), " ")
		text += ", " + name
	}
	if d.Axes > 1 {
		text += fmt.Sprintf(", %d axes", d.Axes)
	}
	return text
}

// ranges writes ascending indices as "0-2,4,6-9".
func ranges(indices []int) string {
	var parts []string
	for first, i := 0, 0; i < len(indices); i++ {
		if i+1 < len(indices) && indices[i+1] == indices[i]+1 {
			continue
		}
		part := strconv.Itoa(indices[first])
		if i > first {
			part += "-" + strconv.Itoa(indices[i])
		}
		parts, first = append(parts, part), i+1
	}
	return strings.Join(parts, ",")
}
