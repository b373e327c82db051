package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/backlog-scaler/backlog-scaler/internal/migrate"
	"github.com/backlog-scaler/backlog-scaler/scalers"
)

type migrateCommand struct {
	Files                 []string `arg:"" name:"file" help:"Manifests in YAML or JSON, or - for standard input. Give the TriggerAuthentications too, so that they are checked."`
	InPlace               bool     `short:"i" help:"Rewrite the files instead of printing the result."`
	ScalerAddress         string   `default:"backlog-scaler.keda:9090" help:"Where KEDA finds the server."`
	ClusterAuthentication string   `default:"backlog-scaler" help:"The ClusterTriggerAuthentication that holds KEDA's client certificate."`
	Plaintext             bool     `help:"Write triggers for a server that runs without TLS."`
	Set                   []string `sep:"none" placeholder:"TYPE.KEY=VALUE" help:"Add a key to each converted trigger of a type, such as nats-jetstream.natsClientPort=4222 or kafka.connectionRef=orders."`
	Connections           string   `placeholder:"FILE" help:"Also convert the triggers that need a named connection, as for a pod identity, and add those to this file of chart values."`
	Namespace             string   `short:"n" default:"default" help:"The namespace of objects that state none, for --connections."`
}

// Validate is called by kong.
func (c migrateCommand) Validate() error {
	if _, _, err := net.SplitHostPort(strings.TrimPrefix(c.ScalerAddress, "dns:///")); err != nil {
		return fmt.Errorf("--scaler-address must be HOST:PORT: %w", err)
	}
	if c.ClusterAuthentication == "" {
		return errors.New("--cluster-authentication is empty; for a server without TLS, use --plaintext")
	}
	if c.Connections == standardInput || slices.Contains(c.Files, c.Connections) {
		return errors.New("--connections takes a file of the chart's values, and not a manifest or standard input")
	}
	if c.InPlace && slices.Contains(c.Files, standardInput) {
		return errors.New("--in-place cannot rewrite standard input")
	}
	return nil
}

var setting = regexp.MustCompile(`^([a-z0-9-]+)\.(\w+)=(.+)$`)

func (c migrateCommand) options(list []scalers.Scaler) (migrate.Options, error) {
	options := migrate.Options{
		Scalers: list, ScalerAddress: c.ScalerAddress, ClusterAuthentication: c.ClusterAuthentication,
		Set: map[string]map[string]string{}, Connections: c.Connections != "", Namespace: c.Namespace,
	}
	if c.Plaintext {
		options.ClusterAuthentication = ""
	}
	for _, scaler := range options.Scalers {
		options.Set[scaler.Type()] = map[string]string{}
	}
	for _, text := range c.Set {
		parts := setting.FindStringSubmatch(text)
		if parts == nil || options.Set[parts[1]] == nil {
			return options, fmt.Errorf("--set takes TYPE.KEY=VALUE, where TYPE is one of %s", strings.Join(slices.Sorted(maps.Keys(options.Set)), ", "))
		}
		options.Set[parts[1]][parts[2]] = parts[3]
	}
	return options, nil
}

func (c migrateCommand) Run(streams Console, list []scalers.Scaler) error {
	options, err := c.options(list)
	if err != nil {
		return err
	}
	texts := make([][]byte, len(c.Files))
	for i, name := range c.Files {
		if texts[i], err = readManifest(name, streams.In); err != nil {
			return err
		}
	}
	results := migrate.Files(texts, options)
	var connections []migrate.Connection
	for _, result := range results {
		for _, finding := range result.Findings {
			if finding.Connection != nil {
				connections = append(connections, *finding.Connection)
			}
		}
	}
	// The values go first, so that no manifest names a connection that was never written.
	if c.Connections != "" {
		if err := addValues(c.Connections, connections); err != nil {
			return fmt.Errorf("--connections %s: %w", c.Connections, err)
		}
	}
	report := bufio.NewWriter(streams.Err)
	defer report.Flush()

	counts := map[migrate.Outcome]int{}
	for i, result := range results {
		if c.InPlace && !bytes.Equal(result.Text, texts[i]) {
			if err := replaceFile(c.Files[i], result.Text); err != nil {
				return fmt.Errorf("%s is unchanged, as are the files after it: %w", c.Files[i], err)
			}
		}
		for _, finding := range result.Findings {
			counts[finding.Outcome]++
			printFinding(report, c.Files[i], finding)
		}
	}
	if !c.InPlace {
		if _, err := streams.Out.Write(joinManifests(results)); err != nil {
			return err
		}
	}
	printTodo(report, c.Connections, connections)
	fmt.Fprintf(report, "%d converted, %d left alone, %d of other types.\n",
		counts[migrate.Converted], counts[migrate.LeftAlone], counts[migrate.NoScaler])
	if n := counts[migrate.Updated]; n > 0 {
		fmt.Fprintf(report, "%d updated.\n", n)
	}
	if n := counts[migrate.Unreadable]; n > 0 {
		return fmt.Errorf("%d of the documents could not be read, and are unchanged", n)
	}
	return nil
}

func printFinding(w io.Writer, file string, finding migrate.Finding) {
	outcome := "left alone"
	switch finding.Outcome {
	case migrate.Converted:
		outcome = "converted"
	case migrate.Updated:
		outcome = "updated"
	}
	fmt.Fprintf(w, "%s:%d: %s: %s\n", file, finding.Line, finding.Subject, outcome)
	for _, detail := range finding.Details {
		fmt.Fprintf(w, "    %s\n", detail)
	}
	for _, difference := range finding.Differences {
		fmt.Fprintf(w, "    its numbers will differ: %s\n", difference)
	}
}

func printTodo(w io.Writer, file string, connections []migrate.Connection) {
	seen := map[string]bool{}
	for _, c := range connections {
		if len(seen) == 0 {
			fmt.Fprintf(w, "%s has the named connections, as chart values. An admin must check each address there, as the server's identity will be sent to it, and then:\n", file)
		}
		if !seen[c.Name] {
			for _, todo := range c.Todo {
				fmt.Fprintf(w, "    %s: %s\n", c.Name, todo)
			}
		}
		seen[c.Name] = true
	}
}

// joinManifests makes one YAML stream of the files.
func joinManifests(results []migrate.Result) []byte {
	out := results[0].Text
	for _, result := range results[1:] {
		if !bytes.HasSuffix(out, []byte("\n")) {
			out = append(out, '\n')
		}
		out = append(append(out, "---\n"...), bytes.TrimPrefix(result.Text, []byte("\ufeff"))...)
	}
	return out
}
