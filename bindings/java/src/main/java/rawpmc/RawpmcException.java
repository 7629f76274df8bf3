package rawpmc;

/** This machine or user cannot do what was asked. The message has the cause and the cure. */
public final class RawpmcException extends RuntimeException {
    private static final long serialVersionUID = 1;

    private final String code;

    RawpmcException(String message, String code) {
        super(message);
        this.code = code;
    }

    /** The code that saved results have, such as "no-pmu". Decide by this, since the words may change. */
    public String code() {
        return code;
    }
}
