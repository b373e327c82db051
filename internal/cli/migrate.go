package cli

import (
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
	Set                   []string `sep:"none" placeholder:"TYPE.KEY=VALUE" help:"Add a key to each converted trigger of a type, such as nats-jetstream.natsServers=nats:4222."`
}

// Validate is called by kong.
func (c migrateCommand) Validate() error {
	if _, _, err := net.SplitHostPort(strings.TrimPrefix(c.ScalerAddress, "dns:///")); err != nil {
		return fmt.Errorf("--scaler-address must be HOST:PORT: %w", err)
	}
	if c.ClusterAuthentication == "" {
		return errors.New("--cluster-authentication is empty; for a server without TLS, use --plaintext")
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
		Set: map[string]map[string]string{},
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

	counts := map[migrate.Outcome]int{}
	for i, result := range results {
		if c.InPlace && !bytes.Equal(result.Text, texts[i]) {
			if err := replaceFile(c.Files[i], result.Text); err != nil {
				return fmt.Errorf("%s is unchanged, as are the files after it: %w", c.Files[i], err)
			}
		}
		for _, finding := range result.Findings {
			counts[finding.Outcome]++
			printFinding(streams.Err, c.Files[i], finding)
		}
	}
	if !c.InPlace {
		if _, err := streams.Out.Write(joinManifests(results)); err != nil {
			return err
		}
	}
	fmt.Fprintf(streams.Err, "%d converted, %d left alone, %d of other types.\n",
		counts[migrate.Converted], counts[migrate.LeftAlone], counts[migrate.NoScaler])
	if n := counts[migrate.Updated]; n > 0 {
		fmt.Fprintf(streams.Err, "%d updated.\n", n)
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
}

// joinManifests makes one YAML stream of the files.
func joinManifests(results []migrate.Result) []byte {
	out := slices.Clone(results[0].Text)
	for _, result := range results[1:] {
		if !bytes.HasSuffix(out, []byte("\n")) {
			out = append(out, '\n')
		}
		out = append(append(out, "---\n"...), bytes.TrimPrefix(result.Text, []byte("\ufeff"))...)
	}
	return out
}
