package harness

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
)

// InPods runs a command in each pod.
func InPods(t testing.TB, command Command) Consumer {
	return func(ctx context.Context) error {
		process := Start(t, command)
		if <-ctx.Done(); t.Context().Err() != nil {
			process.Kill()
		}
		return process.Stop()
	}
}

// Java compiles a class in testdata, and returns a way to run it in pods.
func Java(t testing.TB, class, jars string) func(t testing.TB, args ...string) Consumer {
	t.Helper()
	classes := t.TempDir()
	Run(t, Command{Path: Need(t, "javac", "compile a consumer"), Args: []string{
		"-Xlint:all,-path,-options", "-Werror", "-proc:none", "-cp", jars, "-d", classes, filepath.Join("testdata", class+".java"),
	}})
	return func(t testing.TB, args ...string) Consumer {
		return InPods(t, Command{Name: class, Path: Need(t, "java", "run a consumer"), Args: slices.Concat([]string{
			"-Xmx96m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classes + ":" + jars, class,
		}, args)})
	}
}
