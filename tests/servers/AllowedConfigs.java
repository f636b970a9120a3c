import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** A company's rule for new topics: only some settings, and no name that starts with "secret". */
public class AllowedConfigs implements CreateTopicPolicy {
    private static final Set<String> ALLOWED = Set.of("cleanup.policy", "max.message.bytes");

    public void validate(RequestMetadata request) {
        if (request.topic().startsWith("__")) {
            return; // the broker's own
        }
        if (request.topic().startsWith("secret")) {
            throw new PolicyViolationException("Ask the platform team for this name");
        }
        for (String name : request.configs().keySet()) {
            if (!ALLOWED.contains(name)) {
                throw new PolicyViolationException("Clients may not set " + name);
            }
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
