class Timeline:
    @classmethod
    def of(cls, schema, spec, frame):
        return None


def suggest_time(schema, spec, values):
    return ()
