// Package nn has the parts of a transformer other than attention, for training and
// running one on a CPU with Gorgonia:
//
//   - layers: [Embed], [Linear], [RMSNorm], [LayerNorm] and [Dropout]
//   - activations: [SwiGLU], [GELU], [GELUTanh], [SoftMax] and [LogSoftMax]
//   - losses: [CrossEntropy], [LinearCrossEntropy] and [LinearLogProbs]
//   - reshaping: [Split] and [Concat]
//   - the [AdamW] solver, and safetensors checkpoints: [Weights], [Load] and [Save]
//
// Each op is a function that adds a node to a Gorgonia graph. There is no module
// system: a model is a Go function that calls these ops, package attention and
// gorgonia.Add.
//
// # Shapes and types
//
// The last axis of an activation holds the channels of a token, and the other axes
// count tokens, so [rows, width] and [B, S, width] both work. Weights have the
// shapes that PyTorch's checkpoints store. The float inputs of an op must be all
// float32, which is the fastest, or all float64, which suits package gradcheck.
// Ids and labels are a []int, which is copied, or a node of an integer type, float32
// or float64 whose values are whole numbers.
//
// # Frozen weights in 16 bits
//
// [Load] with [WithoutWidening] keeps float16 and bfloat16 matrices as they are
// stored. Such a matrix takes half the memory, and decoding from it is nearly twice as
// fast. It can be the weight of Linear, Embed, LinearCrossEntropy and LinearLogProbs.
// The arithmetic stays in float32, and gradients flow through the op to its other
// inputs.
//
// The matrix itself has no gradient, and gorgonia.Grad returns an error if you ask for
// one. Our other ops refuse the matrix, and machine.New refuses Gorgonia's ops on it.
// Gorgonia's unary functions, such as Tanh, panic on it, as they do on integers. To
// train the matrix or to use it elsewhere, convert it to float32 with [Weights.Widen]
// before you make its node.
//
// # Running
//
// The ops run and differentiate on package machine, which is the fastest, and on
// Gorgonia's TapeMachine and LispMachine. They need no call to gorgonia.Use. An input
// may be any view of a tensor, and is never written to. Large ops use up to
// GOMAXPROCS threads, and give the same bits on any number of them.
//
// # Errors
//
// A function returns an error for a bad shape, type, setting or []int, and then leaves
// the graph as it was. A bad value in a node, such as an id outside its table, is an
// error from the run.
package nn
