// Package option applies the functional options of the public packages.
package option

import "fmt"

const isNil = "option %d is nil, must come from a function of this package"

// Apply calls each option on the settings, in order.
func Apply[S any, Option ~func(*S)](settings *S, opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return fmt.Errorf(isNil, i)
		}
		opt(settings)
	}
	return nil
}

// ApplyChecked is [Apply] for options that can fail. It stops at the first error.
func ApplyChecked[S any, Option ~func(*S) error](settings *S, opts []Option) error {
	for i, opt := range opts {
		if opt == nil {
			return fmt.Errorf(isNil, i)
		} else if err := opt(settings); err != nil {
			return err
		}
	}
	return nil
}
