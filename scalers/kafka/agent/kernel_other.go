//go:build !linux

package agent

import (
	"errors"
	"os"
)

func supported() error { return errors.New("the page-cache agent runs only on Linux") }

func checkFileSystem(*os.File) error            { return supported() }
func coldPages(*os.File, int64) ([]span, error) { return nil, supported() }
func writtenSize(_ *os.File, size int64) int64  { return size }
func freeMemory() int64                         { return 0 }
func adviseRandom(*os.File)                     {}
