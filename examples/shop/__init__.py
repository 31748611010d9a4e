"""A GraphQL shop on FastAPI, Strawberry and SQLAlchemy that counts its statements."""
