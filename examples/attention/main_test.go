package main

func Example() {
	main()
	// Output:
	// with RoPE: the gradients are right, and the loss ends at 0.0 (guessing gives 2.5)
	// without RoPE: the gradients are right, and the loss ends at 2.3 (guessing gives 2.5)
}
