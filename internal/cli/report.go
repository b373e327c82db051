package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/internal/explain"
	"github.com/backlog-scaler/backlog-scaler/internal/observe"
)

type reportCommand struct {
	Server string `default:"127.0.0.1:9091" placeholder:"ADDR" help:"The admin port of a server that runs with --observe, as after kubectl port-forward (default ${default})."`
	JSON   bool   `help:"Print JSON."`
}

func (c reportCommand) Run(ctx context.Context, streams Console) error {
	report, err := c.fetch(ctx)
	if err != nil {
		return fmt.Errorf("asking the admin port at %s: %w", c.Server, err)
	}
	if c.JSON {
		encoder := json.NewEncoder(streams.Out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		err = report.WriteText(streams.Out)
	}
	if err == nil && report.Error != "" {
		err = fmt.Errorf("objects may be missing: %s", report.Error)
	}
	return err
}

func (c reportCommand) fetch(ctx context.Context) (report observe.Report, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+strings.TrimSuffix(strings.TrimPrefix(c.Server, "http://"), "/")+"/report", nil)
	if err != nil {
		return report, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return report, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 300)) // the status serves if there is none
		return report, errors.New(response.Status + ": " + explain.Printable(strings.TrimSpace(string(text))))
	}
	err = json.NewDecoder(response.Body).Decode(&report)
	return report, err
}
