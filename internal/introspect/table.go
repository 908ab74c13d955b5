package introspect

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gorgonia-rope/rope/internal/dense"
)

// A row says what to do with one of Gorgonia's op types.
type row struct {
	// name is the public function that makes the op.
	name string
	// describe fills in the description, which starts out as Delegated. Its error
	// reads on from the name.
	describe func(*node, *Description) error
}

// table has a row for every op type of Gorgonia, by the type's name.
var table = map[string]row{
	// Ops that compute nothing.
	"constantScalar": {name: "NewConstant", describe: describeConstant},
	"constantTensor": {name: "NewConstant", describe: describeConstant},
	"readOp":         {name: "Read", describe: describeRead},

	// Ops that this module computes, on floats at least.
	"elemUnaryOp":       {name: "UnaryOp", describe: describeUnary},
	"elemBinOp":         {name: "BinaryOp", describe: describeBinary},
	"minBetween":        {name: "MinBetween", describe: describeMinBetween},
	"maxBetween":        {name: "MaxBetween", describe: describeMaxBetween},
	"sizeOp":            {name: "SizeOf", describe: describeSize},
	"reshapeOp":         {name: "Reshape", describe: describeReshape},
	"transposeOp":       {name: "Transpose", describe: describeTranspose},
	"sliceOp":           {name: "Slice", describe: describeSlice},
	"sliceIncrOp":       {name: "Slice", describe: describeSliceGrad},
	"repeatOp":          {name: "Broadcast", describe: describeRepeat},
	"concatOp":          {name: "Concat", describe: describeConcat},
	"sumOp":             {name: "Sum", describe: describeReduction(Sum)},
	"maxOp":             {name: "Max", describe: describeReduction(Max)},
	"softmaxOp":         {name: "SoftMax", describe: describeSoftmax(Softmax)},
	"softmaxDiffOp":     {name: "SoftMax", describe: describeSoftmax(SoftmaxGrad)},
	"linAlgBinOp":       {name: "Mul", describe: describeProduct},
	"byIndicesOp":       {name: "ByIndices", describe: describeGather},
	"byIndicesOpDiffOp": {name: "ByIndices", describe: describeGatherGrad},
	"dropoutOp":         {name: "Dropout", describe: describeDropout(Dropout)},
	"dropoutDiffOp":     {name: "Dropout", describe: describeDropout(DropoutGrad)},

	// Ops that Gorgonia computes.
	"atOp":                {name: "At", describe: delegate},
	"BatchNormOp":         {name: "BatchNorm", describe: delegate},
	"batchnormDiffOp":     {name: "BatchNorm", describe: describeBatchNormGrad},
	"col2imOp":            {name: "Conv2d", describe: delegatePrealloc},
	"ctcLossOp":           {name: "CTCLoss", describe: describeCTCLoss},
	"ctcLossDiffOp":       {name: "CTCLoss", describe: describeCTCLossGrad},
	"diagFlatOp":          {name: "DiagFlat", describe: delegate},
	"dtConvOp":            {name: "ConvType", describe: describeConvType},
	"globalAveragePoolOp": {name: "GlobalAveragePool2D", describe: delegate},
	"GroupNormOp":         {name: "GroupNorm", describe: describeGroupNorm},
	"groupNormDiffOp":     {name: "GroupNorm", describe: describeGroupNorm},
	"im2colOp":            {name: "Conv2d", describe: delegatePrealloc},
	"Iop":                 {name: "Iop", describe: delegate}, // a user's op may write to it, so it needs storage of its own
	"maxPoolOp":           {name: "MaxPool2D", describe: delegatePrealloc},
	"maxPoolDiffOp":       {name: "MaxPool2D", describe: delegatePrealloc},
	"randomOp":            {name: "UniformRandomNode, GaussianRandomNode or BinomialRandomNode", describe: describeRandom},
	"sparsemaxOp":         {name: "Sparsemax", describe: describeSparsemax},
	"sparsemaxDiffOp":     {name: "Sparsemax", describe: describeSparsemaxGrad},
	"tensordotOp":         {name: "Tensordot", describe: delegate},
	"upsampleOp":          {name: "Upsample2D", describe: delegate},
	"upsampleDiffOp":      {name: "Upsample2D", describe: delegate},
	"yoloOp":              {name: "YOLOv3", describe: describeYOLO},

	// Ops that are refused.
	"avgPoolOp":     {name: "AveragePool2D", describe: refuse(wrongAveragePool)},
	"avgPoolDiffOp": {name: "AveragePool2D", describe: refuse(wrongAveragePool)},
	"letOp":         {name: "Set", describe: refuse("cannot be run: call gorgonia.Let between runs")},
	"ExternalOp":    {name: "ExternalOp", describe: refuse("cannot be a node: apply the op that it wraps")},
	"devTrans":      {name: "Device", describe: refuse("transfers cannot be run: keep the graph on the CPU")},
	"clampOp":       {name: "Clamp", describe: refuse("is unfinished: use MinBetween and MaxBetween")},
}

const wrongAveragePool = "divides by the width of its input, not by the size of the window: use Reshape and Mean, or Conv2d with a constant filter"

// A node is a node of one of Gorgonia's ops, with what its row needs to describe it.
type node struct {
	*gorgonia.Node
	fields *opFields
	// These are of the operands.
	dtypes []tensor.Dtype
	shapes [][]int
}

// A Graph has the nodes that will run, each after its operands, and their descriptions.
// It may be a subgraph that leaves out the gradients.
type Graph struct {
	Nodes        gorgonia.Nodes
	Descriptions map[*gorgonia.Node]*Description
}

// DescribeAll calls [Describe] on each of the nodes. An error names its node.
func DescribeAll(nodes gorgonia.Nodes) (Graph, error) {
	g := Graph{nodes, make(map[*gorgonia.Node]*Description, len(nodes))}
	for _, n := range nodes {
		d, err := Describe(n)
		if err != nil {
			return Graph{}, Blame(n, err)
		}
		g.Descriptions[n] = &d
	}
	return g, nil
}

// Blame names the node at fault in an error.
func Blame(n *gorgonia.Node, err error) error { return fmt.Errorf("node %s: %w", n.Name(), err) }

// Describe returns what a node computes. It returns an error for an op that
// Gorgonia gets wrong or that does not fit the shapes of its operands, and for an
// unsupported version of Gorgonia. The caller adds the node's name.
func Describe(n *gorgonia.Node) (Description, error) {
	if err := CheckVersion(); err != nil {
		return Description{}, err
	}
	if slices.ContainsFunc(Operands(n), func(operand *gorgonia.Node) bool { return isRecycled(operand, n) }) || isRecycled(n, n) {
		return Description{}, errRecycled
	}
	op, name := n.Op(), typeName(n.Op())
	d := Description{Kind: Variable}
	var err error
	if op == nil || n.Type() != nil { // a Read has no value
		if d.Dtype, d.Shape, err = Inspect(n); err != nil {
			return Description{}, fmt.Errorf("it %w", err)
		}
	}
	if op == nil {
		return d, nil
	}
	this := &node{Node: n, fields: fieldsOf(op)}
	for _, operand := range Operands(n) {
		if operand.Type() == nil {
			return Description{}, errors.New("its operand is a gorgonia.Read, which has no value")
		}
		dtype, shape, err := Inspect(operand)
		if err != nil {
			return Description{}, fmt.Errorf("its operand %s %w", operand.Name(), err)
		}
		this.dtypes, this.shapes = append(this.dtypes, dtype), append(this.shapes, shape)
	}
	if name == "" {
		d.Kind, d.Call = Custom, Call{Do: op.Do, Overwrites: op.OverwritesInput()}
		// The TapeMachine always uses UsePreallocDo if the op says these two things.
		if !mayInheritPrealloc(op) || op.ReturnsPtr() && op.CallsExtern() {
			allowPrealloc(this, &d)
		}
		return d, nil
	}

	r, ok := table[name]
	if !ok {
		return Description{}, errVersion("it has an unknown op, " + name)
	}
	if i := slices.IndexFunc(this.dtypes, dense.IsHalf); i >= 0 && d.Dtype.Type != nil {
		return Description{}, fmt.Errorf("its operand %s %w", Operands(n)[i].Name(), dense.ErrHalf(this.dtypes[i]))
	}
	d.Kind, d.Call = Delegated, Call{Do: op.Do, Overwrites: -1}
	err = r.describe(this, &d)
	switch {
	case this.fields.err != nil:
		return Description{}, this.fields.err
	case err != nil:
		return Description{}, fmt.Errorf("gorgonia.%s %w", r.name, err)
	case d.Kind != Delegated:
		d.Call = Call{}
	}
	return d, nil
}

var errRecycled = errors.New("gorgonia.Log has deleted a node 1+x or 1-x that is still in use: " +
	"call gorgonia.UseNonStable before building the graph")

// isRecycled reports whether Gorgonia has put an operand of reader back into its pool
// of nodes. The operand is then blank, or has become a node that is newer than its reader.
func isRecycled(operand, reader *gorgonia.Node) bool {
	return operand.Op() == nil && operand.Type() == nil && operand.Graph() == nil || operand.ID() > reader.ID()
}

// allowPrealloc sets DoInto if the op has such a method and its result is a tensor.
func allowPrealloc(n *node, d *Description) {
	if op, ok := n.Op().(gorgonia.UsePreallocDoer); ok && dense.Plain(d.Dtype) && len(d.Shape) > 0 {
		d.DoInto = op.UsePreallocDo
	}
}

// mayInheritPrealloc reports whether the op embeds a type that has UsePreallocDo. A
// gradient op often embeds its forward op, and then inherits a method that computes
// the wrong thing.
func mayInheritPrealloc(op gorgonia.Op) bool {
	v, doer := reflect.Indirect(reflect.ValueOf(op)), reflect.TypeFor[gorgonia.UsePreallocDoer]()
	return v.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(v.Type()), func(f reflect.StructField) bool {
		return f.Anonymous && (f.Type.Implements(doer) || reflect.PointerTo(f.Type).Implements(doer))
	})
}

func delegate(*node, *Description) error { return nil }

func refuse(reason string) func(*node, *Description) error {
	return func(*node, *Description) error { return errors.New(reason) }
}

func describeConstant(_ *node, d *Description) error {
	d.Kind = Constant
	return nil
}

func describeRead(n *node, d *Description) error {
	d.Kind, d.Into = Read, (*gorgonia.Value)(get[*gorgonia.Value](n.fields, "into").UnsafePointer())
	if d.Into == nil {
		return errors.New("reads into nil, must have a variable")
	}
	return nil
}
