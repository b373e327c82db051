import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Kafka's own share consumer, which takes a fixed time over each record. */
public final class ShareWorker {
  private ShareWorker() {}

  /**
   * Runs until it is told to stop.
   *
   * @param args the brokers, the group, the topic, a record's milliseconds, and a folder for a file
   *     with each record's value
   */
  public static void main(String[] args) throws Exception {
    // The hook waits for the lock, so the batch ends and is acknowledged.
    var running = new ReentrantLock();
    running.lock();
    Runtime.getRuntime().addShutdownHook(new Thread(running::lock));
    Map<String, Object> settings =
        Map.of("bootstrap.servers", args[0], "group.id", args[1], "max.poll.records", 20);
    Path journal = Files.createTempFile(Path.of(args[4]), "worker", ".txt");
    var text = new StringDeserializer();
    try (var consumer = new KafkaShareConsumer<>(settings, text, text);
        var out = new PrintStream(journal.toFile())) {
      consumer.subscribe(List.of(args[2]));
      while (!running.hasQueuedThreads()) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          Thread.sleep(Long.parseLong(args[3]));
          out.println(record.value());
        }
      }
    } finally {
      running.unlock();
    }
  }
}
