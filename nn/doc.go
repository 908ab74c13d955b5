// Package nn has what a RoPE transformer needs around attention: functions on
// Gorgonia's nodes, the [AdamW] solver, and checkpoints. There is no module
// system. A model is a Go function that calls these, package attention and
// gorgonia.Add.
//
// # Shapes and types
//
// The last axis of an activation holds the channels of a token, and the others
// count tokens, so [rows, width] and [B, S, width] both work. Weights have the
// shapes that PyTorch's checkpoints store. The float inputs of an op are all
// float32, which has vector kernels and needs no gorgonia.Use, or all float64,
// which suits package gradcheck. Ids and labels are a []int, which is copied, or
// a node of any integer or float type whose values are whole numbers.
//
// # Running
//
// The ops run and differentiate on package machine, which is the fastest, and on
// Gorgonia's TapeMachine and LispMachine. An input may be any view of a tensor,
// and is never written to. Large jobs use up to GOMAXPROCS threads, and give the
// same bits on any number of them.
//
// # Errors
//
// What is wrong with shapes, types, settings or a []int is an error from the
// function, which then leaves the graph as it was. What is wrong with the value
// of a node, such as an id outside its table, is an error from the run.
package nn
