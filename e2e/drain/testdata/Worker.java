import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Kafka's own consumer with every default, which takes a fixed time over each record. */
public final class Worker {
  private static volatile boolean stopping;

  private Worker() {}

  /**
   * Runs until it is told to stop.
   *
   * @param args the brokers, the group, the topic, a record's milliseconds, and a folder for a file
   *     with each record's partition, offset, time sent and time taken
   */
  public static void main(String[] args) throws Exception {
    Thread main = Thread.currentThread();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(main)));
    Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "group.id", args[1]);
    long each = Long.parseLong(args[3]);
    Path journal = Files.createTempFile(Path.of(args[4]), "worker", ".txt");
    var bytes = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, bytes, bytes);
        var out = new PrintStream(journal.toFile())) {
      consumer.subscribe(List.of(args[2]));
      while (!stopping) {
        var batch = consumer.poll(Duration.ofSeconds(1));
        // Time lost to a busy machine is made up within a batch, so the rate is the same on any.
        long due = System.currentTimeMillis();
        for (ConsumerRecord<byte[], byte[]> r : batch) {
          long now = System.currentTimeMillis();
          out.println(r.partition() + " " + r.offset() + " " + r.timestamp() + " " + now);
          due += each;
          Thread.sleep(Math.max(due - now, 0));
        }
      }
    }
  }

  /** Lets the batch end, and the consumer commit and leave its group. */
  private static void stop(Thread main) {
    stopping = true;
    try {
      main.join();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
